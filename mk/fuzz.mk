# make fuzz    fuzzes the reader of saved profiles for FUZZ_SECONDS, keeping its corpus

FUZZ_SECONDS ?= 60

FUZZ_SAVED := $(BUILD)/fuzz/saved
FUZZ_SAVED_SOURCES := tests/fuzz/fuzz_saved.c collectors/snapshot.c \
	$(wildcard collectors/saved/*.c) $(addprefix base/,alloc.c packed.c)

# Those sources are instrumented, and the archive has whatever else they call.
$(FUZZ_SAVED): $(FUZZ_SAVED_SOURCES) $(LIBEM)
	@mkdir -p $(@D)
	$(CLANG) $(LANGUAGE) -O1 -g -fsanitize=fuzzer $(SAN_FLAGS_address) $^ -lm -o $@

fuzz: $(FUZZ_SAVED)
	@mkdir -p $<-corpus && cp tests/fixtures/*.emprof $<-corpus
	$< -max_total_time=$(FUZZ_SECONDS) -rss_limit_mb=512 -malloc_limit_mb=16 -max_len=8192 \
		-timeout=60 -artifact_prefix=$<- $(FUZZ_FLAGS) $<-corpus

.PHONY: fuzz
