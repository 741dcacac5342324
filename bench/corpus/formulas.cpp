/* Parses, simplifies and evaluates formulas: a tree of classes, with virtual calls and exceptions.
 */
#include "bench/corpus/driver.h"

#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace
{
using scope = std::map<char, int64_t>;
struct node;
using tree = std::unique_ptr<node>;

struct node {
    virtual ~node() = default;
    virtual int64_t evaluate(const scope &names) const = 0;
    virtual void print(std::string &out) const = 0;
    virtual tree simplify()
    {
        return nullptr;
    }
};

struct number : node {
    int64_t value;
    explicit number(int64_t given) : value(given)
    {
    }
    int64_t evaluate(const scope &) const override
    {
        return value;
    }
    void print(std::string &out) const override
    {
        out += std::to_string(value);
    }
};

struct variable : node {
    char name;
    explicit variable(char given) : name(given)
    {
    }
    int64_t evaluate(const scope &names) const override
    {
        return names.at(name);
    }
    void print(std::string &out) const override
    {
        out += name;
    }
};

void simplify(tree &formula)
{
    if (tree simpler = formula->simplify())
        formula = std::move(simpler);
}

struct checked_division {
    int64_t operator()(int64_t a, int64_t b) const
    {
        if (b == 0)
            throw std::domain_error("division by zero");
        return a / b;
    }
};

template <char sign, typename operation> struct binary : node {
    tree left, right;
    binary(tree a, tree b) : left(std::move(a)), right(std::move(b))
    {
    }
    int64_t evaluate(const scope &names) const override
    {
        int64_t first = left->evaluate(names);
        return operation()(first, right->evaluate(names)) % 1000003;
    }
    void print(std::string &out) const override
    {
        out += '(';
        left->print(out);
        out += sign;
        right->print(out);
        out += ')';
    }
    tree simplify() override
    {
        ::simplify(left);
        ::simplify(right);
        bool constant = dynamic_cast<number *>(left.get()) && dynamic_cast<number *>(right.get());
        return constant ? std::make_unique<number>(evaluate({})) : nullptr;
    }
};

tree parse(const char *&at)
{
    char first = *at++;
    if (first >= 'a' && first <= 'z')
        return std::make_unique<variable>(first);
    if (first >= '0' && first <= '9')
        return std::make_unique<number>(first - '0' + 1);
    if (first != '(')
        throw std::invalid_argument("a formula was expected");
    tree left = parse(at);
    char sign = *at++;
    tree right = parse(at);
    at++;
    switch (sign) {
    case '+':
        return std::make_unique<binary<'+', std::plus<>>>(std::move(left), std::move(right));
    case '-':
        return std::make_unique<binary<'-', std::minus<>>>(std::move(left), std::move(right));
    case '*':
        return std::make_unique<binary<'*', std::multiplies<>>>(std::move(left), std::move(right));
    default:
        return std::make_unique<binary<'/', checked_division>>(std::move(left), std::move(right));
    }
}

std::string invent(uint64_t &seed, int depth)
{
    seed = mix(seed, 1);
    if (depth == 0 || seed % 8 == 0)
        return std::string(1, seed % 1999 ? "abcd123789"[seed / 8 % 10] : '?');
    char sign = "++++++----****+/"[seed / 8 % 16];
    std::string left = invent(seed, depth - 1);
    return '(' + left + sign + invent(seed, depth - 1) + ')';
}

uint64_t one_round(uint64_t round)
{
    uint64_t sum = 0, seed = round % 16;
    for (int i = 0; i < 100; i++) {
        try {
            std::string text = invent(seed, 6), printed;
            const char *at = text.c_str();
            tree formula = parse(at);
            simplify(formula);
            formula->print(printed);
            sum = mix_bytes(sum, printed.data(), printed.size());
            scope names = {{'a', 11}, {'b', 170}, {'c', -29}, {'d', 0}};
            for (int64_t d = 12; d < 112; d++) {
                names['d'] = d;
                sum = mix(sum, static_cast<uint64_t>(formula->evaluate(names)));
            }
        } catch (const std::logic_error &error) {
            sum = mix(sum, strlen(error.what()));
        }
    }
    return sum;
}
} // namespace

int main(int argc, char **argv)
{
    return run_rounds(argc, argv, one_round);
}
