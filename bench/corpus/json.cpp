/* Builds, prints, parses and packs JSON with nlohmann's library (nlohmann-json3-dev). */
#include "bench/corpus/driver.h"

#include <nlohmann/json.hpp>

using nlohmann::json;

static uint64_t one_round(uint64_t seed)
{
    json orders = json::array();
    for (int i = 0; i < 800; i++) {
        seed = mix(seed, 1);
        orders.push_back({{"id", seed % 1000000},
                          {"customer", "Zo\u00eb \"" + std::to_string(seed % 977) + "\""},
                          {"price", static_cast<double>(seed % 100000) / 100},
                          {"paid", seed % 3 == 0},
                          {"items", {seed % 7, seed % 11, nullptr}}});
    }
    std::string text = orders.dump(2);
    json parsed = json::parse(text);
    require(parsed == orders, "read back what was written");
    std::vector<uint8_t> packed = json::to_cbor(parsed);
    return mix_bytes(mix_bytes(0, text.data(), text.size()), packed.data(), packed.size());
}

int main(int argc, char **argv)
{
    return run_rounds(argc, argv, one_round);
}
