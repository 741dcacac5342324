// A C++ host whose compiler throws, and which goes on using its manager.
#include <em/em.h>

#include <cstdio>
#include <stdexcept>

static void *compile(void *attempts, em_job *job)
{
    if (++*static_cast<int *>(attempts) == 1)
        throw std::runtime_error("thrown");
    return em_job_method(job);
}

int main()
{
    int attempts = 0;
    em_jit_desc jit{};
    jit.size = sizeof jit;
    jit.context = &attempts;
    jit.compile = compile;
    em_method_desc desc{};
    desc.size = sizeof desc;
    desc.handle = &desc;

    em_manager *manager;
    em_method *method;
    if (em_manager_create(nullptr, &manager) || em_jit_register(manager, &jit, nullptr) ||
        em_method_register(manager, &desc, &method))
        return 1;
    try {
        em_method_prepare(method, nullptr);
    } catch (const std::runtime_error &error) {
        std::printf("%s, ", error.what());
    }
    std::puts(em_method_prepare(method, nullptr) == EM_OK ? "compiled" : em_last_error());
    em_manager_destroy(manager);
    return 0;
}
