/* C++ programs that replace operator new and operator delete. */
#ifndef EM_RUN_OPERATORS_H
#define EM_RUN_OPERATORS_H

#include <em/llvm.h>

/* Before the load: lets a program that replaces none call the C++ library's own directly. */
void offer_operators(em_llvm *engine);

/* Before the program's constructors: makes libraries use any that it has replaced. */
void adopt_operators(em_llvm *engine);

#endif
