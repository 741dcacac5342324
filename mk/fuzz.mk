# make fuzz    fuzzes the reader of saved profiles for FUZZ_SECONDS, keeping its corpus

FUZZ_SECONDS ?= 60

FUZZ_SAVED := $(BUILD)/fuzz/saved
FUZZ_SAVED_SOURCES := tests/fuzz/fuzz_saved.c collectors/merge.c collectors/snapshot.c \
	$(wildcard collectors/saved*.c) $(addprefix base/,alloc.c crc.c error.c os.c packed.c replace.c text.c)

$(FUZZ_SAVED): $(FUZZ_SAVED_SOURCES) $(wildcard base/*.h collectors/*.h include/em/*.h)
	@mkdir -p $(@D)
	$(CLANG) $(LANGUAGE) -O1 -g -fsanitize=fuzzer $(SAN_FLAGS_address) $(FUZZ_SAVED_SOURCES) -o $@

fuzz: $(FUZZ_SAVED)
	@mkdir -p $<-corpus && cp tests/fixtures/*.emprof $<-corpus
	$< -max_total_time=$(FUZZ_SECONDS) -rss_limit_mb=512 -malloc_limit_mb=16 -max_len=8192 \
		-timeout=60 -artifact_prefix=$<- $(FUZZ_FLAGS) $<-corpus

.PHONY: fuzz
