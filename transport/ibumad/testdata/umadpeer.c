/* The other end of the kernel tests, written on libibumad alone.
 *
 *   umadpeer ports                         print what libibumad reads from sysfs
 *   umadpeer table DEVICE GID              GetTable(NodeRecord): LID, GUID and description
 *   umadpeer serve DEVICE                  answer each vendor Get with its own data
 *   umadpeer rate DEVICE GID COUNT WINDOW  print round trips a second against "serve"
 *   umadpeer smps DEVICE COUNT WINDOW      the same for the NodeInfo of the switch next door
 */
#define _GNU_SOURCE
#include <errno.h>
#include <infiniband/iba/ib_types.h>
#include <infiniband/umad.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { VENDOR_CLASS = 0x3e, VENDOR_OUI_OFFSET = 37, TIMEOUT_MS = 60000 };
static uint8_t vendor_oui[3] = {0x02, 0x49, 0x42};

static int check(int result, const char *what)
{
	if (result < 0) {
		fprintf(stderr, "umadpeer: %s: %s\n", what, strerror(errno ? errno : -result));
		exit(1);
	}
	return result;
}

static void expect(int condition, const char *what)
{
	if (!condition) {
		fprintf(stderr, "umadpeer: expected %s\n", what);
		exit(1);
	}
}

static ib_user_mad_t *request_to(const char *gid)
{
	ib_user_mad_t *packet = calloc(1, umad_size() + MAD_BLOCK_SIZE);
	umad_set_addr(packet, 0, 1, 0, 0x80010000);
	packet->addr.grh_present = 1;
	packet->addr.hop_limit = 64;
	expect(inet_pton(AF_INET6, gid, packet->addr.gid) == 1, "a GID");
	return packet;
}

static void ports(void)
{
	char names[UMAD_MAX_DEVICES][UMAD_CA_NAME_LEN];
	int count = check(umad_get_cas_names(names, UMAD_MAX_DEVICES), "list devices");
	for (int i = 0; i < count; i++) {
		umad_ca_t ca;
		check(umad_get_ca(names[i], &ca), "read device");
		for (int n = 0; n <= ca.numports; n++) {
			umad_port_t *p = ca.ports[n];
			if (!p)
				continue;
			printf("%s %u %016" PRIx64 " %016" PRIx64 " %d %u %u %u %u %u %u %u %08x %016" PRIx64 " %04x %s\n",
			       ca.ca_name, ca.node_type, be64toh(ca.node_guid), be64toh(ca.system_guid),
			       p->portnum, p->base_lid, p->lmc, p->sm_lid, p->sm_sl, p->state, p->phys_state,
			       p->rate, ntohl(p->capmask), be64toh(p->port_guid), p->pkeys[0], p->link_layer);
		}
	}
}

static void table(const char *device, const char *gid)
{
	int port = check(umad_open_port(device, 1), "open");
	int agent = check(umad_register(port, IB_MCLASS_SUBN_ADM, 2, 1, NULL), "register");
	ib_user_mad_t *packet = request_to(gid);
	ib_sa_mad_t *sa = umad_get_mad(packet);
	ib_mad_init_new(umad_get_mad(packet), IB_MCLASS_SUBN_ADM, 2, IB_MAD_METHOD_GETTABLE, htobe64(1),
			IB_MAD_ATTR_NODE_RECORD, 0);
	check(umad_send(port, agent, packet, MAD_BLOCK_SIZE, TIMEOUT_MS, 0), "send");

	int length = MAD_BLOCK_SIZE, result;
	while ((result = umad_recv(port, packet, &length, -1)) == -ENOSPC)
		packet = realloc(packet, umad_size() + length);
	check(result, "receive");
	sa = umad_get_mad(packet);
	expect(umad_status(packet) == 0, "an answer in time");
	expect(sa->method == IB_MAD_METHOD_GETTABLE_RESP && sa->status == 0, "a table");

	int step = ib_get_attr_size(sa->attr_offset), size = length - IB_SA_MAD_HDR_SIZE;
	expect(step > 0 && size % step == 0, "whole records");
	for (int at = 0; at < size; at += step) {
		ib_node_record_t *r = (ib_node_record_t *)((char *)sa + IB_SA_MAD_HDR_SIZE + at);
		printf("%u %016" PRIx64 " %.64s\n", ntohs(r->lid), be64toh(r->node_info.node_guid),
		       r->node_desc.description);
	}
}

static void serve(const char *device)
{
	long methods[16 / sizeof(long)] = {1 << IB_MAD_METHOD_GET};
	int port = check(umad_open_port(device, 1), "open");
	int agent = check(umad_register_oui(port, VENDOR_CLASS, 1, vendor_oui, methods), "register");
	ib_user_mad_t *packet = calloc(1, umad_size() + MAD_BLOCK_SIZE);
	puts("ready");
	fflush(stdout);
	for (;;) {
		int length = MAD_BLOCK_SIZE;
		check(umad_recv(port, packet, &length, -1), "receive");
		((ib_mad_t *)umad_get_mad(packet))->method = IB_MAD_METHOD_GET_RESP;
		check(umad_send(port, agent, packet, length, 0, 0), "send");
	}
}

static double now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec / 1e9;
}

/* Keeps window copies of a request in flight, and prints the answers a second. */
static void keep_asking(int port, int agent, ib_user_mad_t *request, int count, int window)
{
	ib_user_mad_t *response = calloc(1, umad_size() + MAD_BLOCK_SIZE);
	ib_mad_t *mad = umad_get_mad(request), *answer = umad_get_mad(response);

	double start = now();
	for (int sent = 0, done = 0; done < count; done++) {
		for (; sent < count && sent - done < window; sent++) {
			mad->trans_id = htobe64(sent + 1);
			check(umad_send(port, agent, request, MAD_BLOCK_SIZE, TIMEOUT_MS, 0), "send");
		}
		int length = MAD_BLOCK_SIZE;
		check(umad_recv(port, response, &length, -1), "receive");
		expect(umad_status(response) == 0 && (answer->status & ~IB_SMP_DIRECTION) == 0, "an answer");
	}
	printf("%f\n", count / (now() - start));
}

static void rate(const char *device, const char *gid, int count, int window)
{
	int port = check(umad_open_port(device, 1), "open");
	int agent = check(umad_register_oui(port, VENDOR_CLASS, 1, vendor_oui, NULL), "register");
	ib_user_mad_t *request = request_to(gid);
	ib_mad_t *mad = umad_get_mad(request);
	ib_mad_init_new(mad, VENDOR_CLASS, 1, IB_MAD_METHOD_GET, 0, htons(0x10), 0);
	memcpy((char *)mad + VENDOR_OUI_OFFSET, vendor_oui, sizeof vendor_oui);
	keep_asking(port, agent, request, count, window);
}

static void smps(const char *device, int count, int window)
{
	int port = check(umad_open_port(device, 1), "open");
	int agent = check(umad_register(port, IB_MCLASS_SUBN_DIR, 1, 0, NULL), "register");
	ib_user_mad_t *request = calloc(1, umad_size() + MAD_BLOCK_SIZE);
	uint8_t path[IB_SUBNET_PATH_HOPS_MAX] = {0, 1};
	umad_set_addr(request, 0xffff, 0, 0, 0);
	ib_smp_init_new(umad_get_mad(request), IB_MAD_METHOD_GET, 0, IB_MAD_ATTR_NODE_INFO, 0, 1, 0, path,
			IB_LID_PERMISSIVE, IB_LID_PERMISSIVE);
	keep_asking(port, agent, request, count, window);
}

int main(int argc, char **argv)
{
	check(umad_init(), "init");
	if (argc == 2 && !strcmp(argv[1], "ports"))
		ports();
	else if (argc == 4 && !strcmp(argv[1], "table"))
		table(argv[2], argv[3]);
	else if (argc == 3 && !strcmp(argv[1], "serve"))
		serve(argv[2]);
	else if (argc == 6 && !strcmp(argv[1], "rate"))
		rate(argv[2], argv[3], atoi(argv[4]), atoi(argv[5]));
	else if (argc == 5 && !strcmp(argv[1], "smps"))
		smps(argv[2], atoi(argv[3]), atoi(argv[4]));
	else
		expect(0, "one of: ports, table, serve, rate, smps");
	return 0;
}
