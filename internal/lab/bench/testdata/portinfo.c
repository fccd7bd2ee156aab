/* usage: portinfo HEX LOOPS
 * Decodes every PortInfo field that libibmad knows, and prints the nanoseconds
 * that one pass takes, the number of fields, and the LID. */
#include <infiniband/mad.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1e9 + t.tv_nsec;
}

int main(int argc, char **argv)
{
	uint8_t wire[64];
	enum MAD_FIELDS fields[64];
	uint64_t values[64];
	int count = 0;

	if (argc != 3)
		return 2;
	for (int i = 0; i < 64; i++)
		if (sscanf(argv[1] + 2 * i, "%2hhx", &wire[i]) != 1)
			return 2;
	for (int f = IB_PORT_FIRST_F; f < IB_PORT_LAST_F; f++)
		fields[count++] = f;
	for (int f = IB_PORT_CAPMASK2_F; f < IB_PORT_LINK_SPEED_EXT_LAST_F; f++)
		fields[count++] = f;

	long loops = atol(argv[2]);
	double start = now();
	for (long n = 0; n < loops; n++)
		for (int i = 0; i < count; i++)
			mad_decode_field(wire, fields[i], &values[i]);
	printf("%f %d %u\n", (now() - start) / loops, count, mad_get_field(wire, 0, IB_PORT_LID_F));
	return 0;
}
