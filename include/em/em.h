/* Everything in libem itself. The optional libraries have their own headers. */
#ifndef EM_EM_H
#define EM_EM_H

#include <em/access.h>
#include <em/base.h>
#include <em/code.h>
#include <em/emit.h>
#include <em/events.h>
#include <em/flow.h>
#include <em/inline.h>
#include <em/manager.h>
#include <em/method.h>
#include <em/observer.h>
#include <em/probe.h>
#include <em/profile.h>
#include <em/profile_access.h>
#include <em/profiler_module.h>
#include <em/sampling.h>
#include <em/saved.h>
#include <em/sections.h>
#include <em/snapshot.h>
#include <em/trace.h>
#include <em/watch.h>

#endif
