/* Parses and prints TOML with toml++ (libtomlplusplus-dev). */
#include "bench/corpus/driver.h"

#include <toml++/toml.h>

#include <sstream>

static uint64_t one_round(uint64_t seed)
{
    std::ostringstream text, printed;
    for (int i = 0; i < 700; i++) {
        seed = mix(seed, 1);
        text << "[servers.s" << i << "] # one of many\n"
             << "name = \"rack\\t" << seed % 977 << "\"\n"
             << "ports = [" << seed % 65536 << ", 0x1f90, 1_000]\n"
             << "limits = { load = " << seed % 100 << ".5, strict = true }\n"
             << "since = 20" << 10 + seed % 20 << "-05-27T07:32:00Z\n";
    }
    toml::table table = toml::parse(text.str());
    printed << table;
    std::string result = printed.str();
    return mix_bytes(table["servers"]["s7"]["ports"][0].value_or(0u), result.data(), result.size());
}

int main(int argc, char **argv)
{
    return run_rounds(argc, argv, one_round);
}
