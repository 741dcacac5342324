# The example profiler module, and the host that outside tools watch in tests.

$(BUILD)/lib/libem-module-slow.so: $(BUILD)/obj/examples/module.o
	@mkdir -p $(@D)
	$(LINK) -shared $< -o $@

$(BUILD)/tests/observe/watched: $(BUILD)/obj/tests/observe/watched.o $(LIBEM)
	$(call link)

$(BUILD)/obj/tests/observe/%.o: EM_CFLAGS += -fno-omit-frame-pointer

PRODUCTS += $(BUILD)/lib/libem-module-slow.so
TEST_NEEDS += $(BUILD)/tests/observe/watched
