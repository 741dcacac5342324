# make bench        runs every benchmark; ONLY='scan values' reruns those, and keeps the others' rows
# make bench-docs   copies the latest results into docs/

bench: packages-BENCH
	@$(MAKE) -s $(PARALLEL) all $(BENCH_PROGRAMS)
	@BUILD='$(BUILD)' scripts/run-benchmarks.sh $(ONLY)

bench-docs:
	cp $(BUILD)/bench/results.md $(BUILD)/bench/advantage.png $(BUILD)/corpus/warm-up.png docs/

.PHONY: bench bench-docs
