/* Prints the samples of abi_test.go as the kernel's own headers lay them out. */
#include <arpa/inet.h>
#include <rdma/ib_user_mad.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>
#include <stdio.h>

static void print(const void *data, size_t size)
{
	for (size_t i = 0; i < size; i++)
		printf("%02x", ((const unsigned char *)data)[i]);
	putchar('\n');
}

int main(void)
{
	struct ib_user_mad_hdr header = {
		.id = 0x01020304, .status = 0x05060708, .timeout_ms = 0x090a0b0c, .retries = 0x0d0e0f10,
		.length = 0x11121314, .qpn = htonl(0x15161718), .qkey = htonl(0x191a1b1c), .lid = htons(0x1d1e),
		.sl = 0x1f, .path_bits = 0x20, .grh_present = 1, .gid_index = 0x22, .hop_limit = 0x23,
		.traffic_class = 0x24, .gid = {[0] = 0xfe, [15] = 0x34}, .flow_label = htonl(0x35363738),
		.pkey_index = 0x393a,
	};
	static struct ib_user_mad_reg_req first = {
		.qpn = 1, .mgmt_class = 0x32, .mgmt_class_version = 2, .oui = {0x0a, 0x0b, 0x0c}, .rmpp_version = 1,
	};
	const int methods[] = {1, 0x22, 0x7f}, long_bits = 8 * sizeof(long);
	for (int i = 0; i < 3; i++)
		first.method_mask[methods[i] / long_bits] |= 1UL << methods[i] % long_bits;
	struct ib_user_mad_reg_req2 second = {
		.qpn = 1, .mgmt_class = 0x32, .mgmt_class_version = 2, .flags = IB_USER_MAD_USER_RMPP,
		.method_mask = {1ULL << 1 | 1ULL << 0x22, 1ULL << 63}, .oui = 0x0a0b0c, .rmpp_version = 1,
	};
	struct {
		struct ib_uverbs_cmd_hdr command;
		__u64 response;
		struct mlx5_ib_alloc_ucontext_req driver;
	} context = {
		{.command = IB_USER_VERBS_CMD_GET_CONTEXT, .in_words = sizeof context / 4, .out_words = 264 / 4},
		0x01020304,
		{.total_num_bfregs = 1},
	};
	struct ib_uverbs_async_event_desc event = {.element = 2, .event_type = 18};

	print(&header, sizeof header);
	print(&first, sizeof first);
	print(&second, sizeof second);
	print(&context, sizeof context);
	printf("%x\n", (unsigned)IB_USER_MAD_REGISTER_AGENT);
	printf("%x\n", (unsigned)IB_USER_MAD_ENABLE_PKEY);
	printf("%x\n", (unsigned)IB_USER_MAD_REGISTER_AGENT2);
	print(&event, sizeof event);
	return 0;
}
