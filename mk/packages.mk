# The Debian 12 packages that each goal installs first. Each list includes those that it extends.

# Every product.
BUILD_PACKAGES += gcc libc6-dev uthash-dev
BUILD_PACKAGES += llvm-19-dev libzstd-dev
BUILD_PACKAGES += libjemalloc-dev
BUILD_PACKAGES += libjansson-dev libprotobuf-c-dev protobuf-c-compiler zlib1g-dev libiberty-dev

DEMO_PACKAGES += $(BUILD_PACKAGES) clang-19 duktape-dev

TEST_PACKAGES += $(DEMO_PACKAGES) libcriterion-dev libclang-rt-19-dev g++
TEST_PACKAGES += csmith libcsmith-dev
TEST_PACKAGES += libgc-dev ldc rustc
TEST_PACKAGES += postgresql-15 postgresql-server-dev-15
TEST_PACKAGES += babeltrace2 gdb linux-perf lcov llvm-19
TEST_PACKAGES += cmake git pkgconf groff-base
TEST_PACKAGES += jq golang-go lld chromium-headless-shell
TEST_PACKAGES += qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross

CORPUS_PACKAGES += $(DEMO_PACKAGES) g++ llvm-19 llvm-19-runtime fonts-dejavu-core
CORPUS_PACKAGES += libqoi-dev libstb-dev libtomlplusplus-dev libxxhash-dev nlohmann-json3-dev

APPLICATIONS_PACKAGES += $(DEMO_PACKAGES) llvm-19 llvm-19-linker-tools tcl xz-utils

BENCH_PACKAGES += $(CORPUS_PACKAGES) libclang-rt-19-dev gnuplot-nox
BENCH_PACKAGES += default-jdk-headless jq
BENCH_PACKAGES += postgresql-15 postgresql-server-dev-15
BENCH_PACKAGES += mono-runtime mono-mcs libmono-2.0-dev liblttng-ust-dev lttng-tools
BENCH_PACKAGES += chromium-headless-shell

CI_PACKAGES += $(TEST_PACKAGES) $(CORPUS_PACKAGES) clang-format-19 clang-tidy-19 shellcheck
CI_PACKAGES += musl-tools
CI_PACKAGES += libmono-2.0-dev liblttng-ust-dev

# `make packages-TEST` installs one list. What is present is found as make starts, so a goal that
# installs packages goes on in a second make.
packages-%:
	@scripts/install-packages.sh $(sort $($*_PACKAGES))
