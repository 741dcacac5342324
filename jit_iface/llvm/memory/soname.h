/* Opening a shared library whose version is not known. */
#ifndef EMI_LLVM_MEMORY_SONAME_H
#define EMI_LLVM_MEMORY_SONAME_H

/* Opens the libNAME.so.N with the highest N that the dynamic loader can load, or gives NULL. */
void *emi_open_newest(const char *name, int flags);

#endif
