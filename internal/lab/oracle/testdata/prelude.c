// The start of each program that the tests make from layouts/ and masks.txt.
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include <infiniband/mad.h>
#include <infiniband/umad_sa.h>
#include <infiniband/iba/ib_types.h>

static uint8_t u8;
static uint32_t u32;

static void print_bytes(const void *start, size_t n)
{
	for (const uint8_t *b = start; n--; b++)
		printf("%02x", *b);
	putchar('\n');
}

static void print_number(uint64_t v) { printf("%llx\n", (unsigned long long)v); }

// libibmad keeps its widths to itself, so count the bits that it writes.
static int width_of(enum MAD_FIELDS field)
{
	uint8_t ones[256], written[512] = {0};
	int width = 0;

	memset(ones, 0xff, sizeof ones);
	mad_encode_field(written, field, ones);
	for (size_t i = 0; i < sizeof written; i++)
		width += __builtin_popcount(written[i]);
	return width;
}

static void print_field(void *b, enum MAD_FIELDS field)
{
	uint8_t array[256];
	int width = width_of(field);

	if (width <= 32) {
		print_number(mad_get_field(b, 0, field));
	} else if (width == 64) {
		print_number(mad_get_field64(b, 0, field));
	} else {
		mad_get_array(b, 0, field, array);
		print_bytes(array, width / 8);
	}
}

#define F(name) print_field(p, IB_##name##_F)
#define FI(name) print_field(p, IB_##name##_F + i)
#define M(member) print_bytes(&p->member, sizeof p->member)
#define U(expression) print_number(expression)
