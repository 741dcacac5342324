/* A manager lives on its own arena, and gives all of it back. */
#include "tests/support/check.h"
#include "tests/support/mock_host.h"

#include <em/jemalloc.h>

int main(void)
{
    enum { METHODS = 1000, LEAST_BYTES_EACH = 128 };
    em_allocator *used, *unused;
    CHECK_EQ(em_jemalloc_create(NULL), EM_ERR_ARGUMENT);
    CHECK_OK(em_jemalloc_create(&used));
    CHECK_OK(em_jemalloc_create(&unused));
    mock_host *host = mock_host_create(
        &(mock_options){.allocator = used, .threshold = 5, .settings = "workers=2, queue.load=0"});
    for (int i = 0; i < METHODS; i++)
        mock_call(mock_add(host, "m", 0, NULL), 5);
    mock_settle(host);
    CHECK_EQ(host->attempts, METHODS);
    CHECK(em_jemalloc_bytes(used) > (size_t)METHODS * LEAST_BYTES_EACH);
    CHECK_EQ(em_jemalloc_bytes(unused), 0);
    mock_host_destroy(host);
    CHECK_EQ(em_jemalloc_bytes(used), 0);
    em_jemalloc_destroy(used);
    em_jemalloc_destroy(unused);
    em_jemalloc_destroy(NULL);
    return 0;
}
