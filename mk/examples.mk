# The examples. They use only the installed headers.

$(BUILD)/bin/example-minimal: $(call objects,examples/minimal.c) $(LIBEM)
	$(call link)

$(BUILD)/bin/example-vm: $(call objects,examples/vm/*.c) $(LIBEM)
	$(call link)

PRODUCTS += $(BUILD)/bin/example-minimal $(BUILD)/bin/example-vm
TESTS_address += tests/examples/test_minimal.sh tests/examples/test_vm.sh
TESTS_thread += tests/examples/test_vm.sh
TESTS_emulated += tests/examples/test_vm.sh
