/* Executable memory, which is the host's business, and the code for an instruction in general. */
#include "native.h"

#include <sys/mman.h>

/* Each compile maps this much for its code, then as much for its slow paths. Only the pages that
 * are written take memory. */
#define AREA_BYTES ((size_t)256 << 10)

bool native_begin(compilation *unit, body *root, em_job *job)
{
    uint8_t *memory =
        mmap(NULL, 2 * AREA_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    *unit = (compilation){.job = job,
                          .code = {.bytes = memory, .capacity = AREA_BYTES},
                          .cold = {.bytes = memory + AREA_BYTES, .capacity = AREA_BYTES}};
    /* The lane is left to the default, a thread-local word. Between instructions, where the probes
     * go, this VM has nothing in its working registers, the flags or the vector registers. */
    unit->emitter =
        (em_emitter){.size = sizeof(em_emitter),
                     .code = &unit->code,
                     .cold = &unit->cold,
                     .scratch = 1U << REGISTER_A | 1U << REGISTER_B | 1U << REGISTER_SPARE,
                     .scratch_vectors = true};
    *root = (body){.unit = unit, .f = function_for(em_job_method(job))};
    put_enter(&unit->code);
    return true;
}

void native_plain(body *b, uint32_t pc, em_counter *uncommon)
{
    em_buffer *out = &b->unit->code, *cold = &b->unit->cold;
    const instruction *i = &b->f->code[pc];
    uint32_t a = b->base + i->a;
    switch (i->op) {
    case OP_LOOP:
        return;
    case OP_JUMP:
        b->jumps[pc] = put_jump(out, ALWAYS);
        return;
    case OP_BRANCH:
        put_load(out, A, a);
        b->jumps[pc] = put_jump(out, IF_A_IS_FALSE);
        return;
    case OP_RETURN: /* the last instruction, so what follows can take the result from A */
        put_load(out, A, a);
        return;
    case OP_CONSTANT:
        put_constant(out, A, i->k);
        break;
    case OP_MOVE:
        put_load(out, A, b->base + i->b);
        break;
    case OP_CALL:
        put_call(out, vm_call, a + 1, i->b);
        break;
    default:
        if (!has_integer_form(i->op)) {
            put_call(out, vm_operate, b->base, pc);
            break;
        }
        put_load(out, A, b->base + i->b);
        put_load(out, B, b->base + i->c);
        aim(put_jump(out, IF_EITHER_IS_OBJECT), here(cold));
        put_integer_operator(out, i->op);
        if (uncommon) {
            em_emitter in_cold = b->unit->emitter;
            in_cold.code = cold;
            b->unit->failed |= em_emit_count(&in_cold, uncommon) != EM_OK;
        }
        put_call(cold, vm_operate, b->base, pc);
        aim(put_jump(cold, ALWAYS), here(out));
    }
    put_store(out, a);
}

void native_link(body *b)
{
    for (uint32_t pc = 0; pc < b->f->length; pc++)
        if (b->jumps[pc])
            aim(b->jumps[pc], b->labels[b->f->code[pc].k]);
}

/* Tells profilers and debuggers of the code. They are not essential, so failure is ignored. */
static void announce(em_job *job, const em_buffer *part, em_frame_kind frame)
{
    if (part->used > 0)
        em_code_register(vm.observer, &(em_code){.size = sizeof(em_code),
                                                 .start = part->bytes,
                                                 .bytes = part->used,
                                                 .method = em_job_method(job),
                                                 .tier = em_job_tier(job),
                                                 .frame = frame});
}

void *native_end(body *root, uint8_t *first_jump)
{
    em_buffer *code = &root->unit->code, *cold = &root->unit->cold;
    uint32_t site = em_job_site(root->unit->job);
    native_link(root);
    /* Code for a loop is the whole function once more, but it starts at that loop. */
    aim(first_jump, root->labels[site == EM_SITE_NONE ? 0 : site]);

    bool fits = !root->unit->failed && code->used <= code->capacity && cold->used <= cold->capacity;
    if (!fits || mprotect(code->bytes, 2 * AREA_BYTES, PROT_READ | PROT_EXEC) != 0) {
        munmap(code->bytes, 2 * AREA_BYTES);
        return fits ? NULL : em_job_fail(root->unit->job, EM_FAILURE_UNSUPPORTED, "too much code");
    }
    __builtin___clear_cache((char *)code->bytes, (char *)here(code));
    __builtin___clear_cache((char *)cold->bytes, (char *)here(cold));
    announce(root->unit->job, code, EM_FRAME_POINTER);
    announce(root->unit->job, cold, EM_FRAME_UNKNOWN);
    return code->bytes;
}

void native_discard(void *context, em_method *method, void *code)
{
    (void)context;
    if (code == function_for(method)->baseline)
        return;
    em_code_unregister(vm.observer, code);
    em_code_unregister(vm.observer, (uint8_t *)code + AREA_BYTES);
    munmap(code, 2 * AREA_BYTES);
}
