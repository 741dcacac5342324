#include "observe/visits.h"

#include "observe/state.h"

#include <utlist.h>

void emi_visit_begin_and_unlock(em_observer *observer, emi_visit *visit)
{
    visit->observer = observer;
    visit->thread = pthread_self();
    visit->number = ++observer->visits_begun;
    DL_APPEND(observer->visits, visit);
    emi_mutex_unlock(&observer->lock);
}

void emi_visit_end_and_lock(emi_visit *visit)
{
    em_observer *observer = visit->observer;
    emi_mutex_lock(&observer->lock);
    DL_DELETE(observer->visits, visit);
    emi_cond_broadcast(&observer->visit_ended);
}

static bool visit_keeps(const emi_visit *visit, const void *thing)
{
    for (size_t i = 0; visit->sample && i < visit->sample->frame_count; i++) {
        const em_frame *frame = &visit->sample->frames[i];
        if (frame->method == thing || (frame->code && frame->code->method == thing))
            return true;
    }
    return visit->subject == thing || visit->method == thing;
}

bool emi_visits_wait_locked(em_observer *observer, const void *thing)
{
    bool waited = false;
    uint64_t last = observer->visits_begun;
    for (const emi_visit *visit = observer->visits; visit && visit->number <= last;) {
        if (pthread_equal(visit->thread, pthread_self()) || !visit_keeps(visit, thing)) {
            visit = visit->next;
            continue;
        }
        emi_cond_wait(&observer->visit_ended, &observer->lock, UINT64_MAX, EMI_OPEN_NOTHING);
        waited = true;
        visit = observer->visits;
    }
    return waited;
}
