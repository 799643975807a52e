/* Reads PTX, and refuses whatever it does not know. No function is recursive, so each has fixed registers, and its
 * parameters a fixed place in local memory. */
#include "machine.hpp"

#include <cfenv>
#include <cuda.h>
#include <deque>
#include <sstream>
#include <unordered_map>

namespace {

using std::string;
using Operands = std::vector<Operand>;

[[noreturn]] void refuse(const string &what) { throw Fault{CUDA_ERROR_INVALID_PTX, "unknown PTX: " + what}; }

bool is_in_word(char c) { return std::isalnum(c) || std::strchr("_.%$", c); }

std::deque<string> tokens_of(const string &ptx) {
    std::deque<string> tokens;
    std::istringstream lines(ptx);
    for (string line; std::getline(lines, line);) {
        line = line.substr(0, line.find("//"));
        for (size_t at = 0, end; (at = line.find_first_not_of(" \t\r", at)) != string::npos; at = end) {
            for (end = at + 1; is_in_word(line[at]) && end < line.size() && is_in_word(line[end]);) end++;
            string token = line.substr(at, end - at);
            if (token == ".section") return tokens; /* only debugging data follows */
            if (token == ".loc" || token == ".file" || token == ".version" || token == ".target" ||
                token == ".address_size" || token == ".pragma")
                break;
            tokens.push_back(token);
        }
    }
    return tokens;
}

struct Variable {
    string name;
    Word address;
    size_t bytes;
};

struct Function {
    std::vector<Variable> results, parameters;
    Operand way_back;
};

class Parser {
    Module &module;
    std::deque<string> tokens;
    std::vector<std::unordered_map<string, Operand>> scopes{1};
    std::unordered_map<Word, Operand> constants;
    std::unordered_map<string, int> labels, tables;
    std::vector<std::pair<int, string>> jumps;
    std::vector<std::vector<string>> table_labels;
    std::map<string, Function> functions;
    Function *function = nullptr; /* NULL in a kernel */
    Kernel *kernel = nullptr;
    Instruction guarded; /* has the guard of the statement in hand */

    string next() {
        if (tokens.empty()) refuse("the end");
        string token = std::move(tokens.front());
        tokens.pop_front();
        return token;
    }

    bool take(const char *token) { return !tokens.empty() && tokens.front() == token && (tokens.pop_front(), true); }

    void expect(const char *token) {
        if (!take(token)) refuse(next() + " in place of " + token);
    }

    Word number() {
        bool is_negative = take("-");
        string text = next();
        if (!std::isdigit(text[0])) refuse(text);
        bool is_real = text.size() > 9 && text[0] == '0' && std::strchr("fFdD", text[1]);
        Word value = is_real ? std::stoull(text.substr(2), nullptr, 16) : std::stoull(text, nullptr, 0);
        return is_negative ? -value : value;
    }

    Operand constant(Word value) {
        auto [place, is_new] = constants.emplace(value, ~Operand(module.constants.size()));
        if (is_new) module.constants.emplace_back().fill(value);
        return place->second;
    }

    Operand spare() { return module.registers++; }

    /* A function's numbered registers are made when they are first named. */
    Operand operand() {
        if (tokens.front() == "-" || std::isdigit(tokens.front()[0])) return constant(number());
        string name = next();
        if (name == "_") return spare();
        for (auto scope = scopes.rbegin(); scope != scopes.rend(); scope++)
            if (auto found = scope->find(name); found != scope->end()) return found->second;
        if (name[0] != '%' || !std::isdigit(name.back()) || name.find('.') != string::npos) refuse(name);
        return scopes[1][name] = spare();
    }

    Operands list(const char *open, const char *close) {
        if (!take(open)) return {operand()};
        Operands items;
        while (!take(close)) items.push_back(operand()), take(",");
        return items;
    }

    static Word reserve(size_t &used, size_t bytes, size_t alignment) {
        used = (used + alignment - 1) / alignment * alignment + bytes;
        return used - bytes;
    }

    Variable variable(Space space) {
        size_t alignment = take(".align") ? number() : 0, size = bits_in(next().substr(1)) / 8;
        while (tokens.front()[0] == '.')
            if (next() == ".align") number(); /* of what a pointer points at */
        Variable v{next(), start_of(space), size};
        if (take("[")) v.bytes *= number(), expect("]");
        if (!v.bytes) refuse(v.name);
        alignment = std::max(alignment, size);
        if (space == SHARED) v.address += module.shared.size() << VARIABLE_BITS, module.shared.push_back(v.bytes);
        if (space == LOCAL) v.address += reserve(module.local_bytes, v.bytes, alignment);
        if (space == PARAMETERS) v.address += reserve(kernel->parameter_bytes, v.bytes, alignment);
        if (space == DATA) {
            size_t used = module.data.size(), at = reserve(used, v.bytes, alignment);
            module.data.resize(used), v.address += at;
            for (bool has_more = take("=") && (take("{"), true); has_more; has_more = take(","), at += size) {
                Word value = number();
                std::memcpy(&module.data.at(at), &value, size);
            }
            take("}");
        }
        scopes.back()[v.name] = constant(v.address);
        return v;
    }

    std::vector<Variable> parameters(Space space) {
        std::vector<Variable> all;
        if (take("("))
            while (!take(")")) expect(".param"), all.push_back(variable(space)), take(",");
        return all;
    }

    Instruction &add(Flow flow, const Operands &operands = {}) {
        Instruction &i = module.code.emplace_back(guarded);
        if (operands.size() > std::size(i.operands)) refuse("too many operands");
        i.flow = flow, std::copy(operands.begin(), operands.end(), i.operands);
        return i;
    }

    Instruction &compute(Mnemonic m, const Operands &operands) {
        Instruction &i = add(NEXT, operands);
        i.rounding = m.take("rz") ? FE_TOWARDZERO : m.take("rm") ? FE_DOWNWARD : m.take("rp") ? FE_UPWARD : 0;
        i.run = handler_for(m, &i.count);
        if (!i.run || !m.modifiers.empty())
            refuse(m.name + (m.modifiers.empty() ? "" : "." + m.modifiers[0]) + (m.types.empty() ? "" : "." + m.types[0]));
        return i;
    }

    Operand computed(const Mnemonic &m, Operands operands) {
        operands.insert(operands.begin(), spare());
        compute(m, operands);
        return operands[0];
    }

    void transfer(Mnemonic m, Operands operands, Word offset, Space space) {
        Instruction &i = compute(m, operands);
        i.count = operands.size() - 1, i.offset = offset, i.space = space;
    }

    void load_or_store(Mnemonic &m) {
        Space space = m.take("global")   ? GLOBAL
                      : m.take("shared") ? SHARED
                      : m.take("local")  ? LOCAL
                      : m.take("const")  ? DATA
                      : m.take("param")  ? PARAMETERS
                                         : GENERIC;
        m.take("nc"), m.take("v2"), m.take("v4"), m.take("volatile");
        Operands elements;
        if (m.name == "ld") elements = list("{", "}"), expect(",");
        expect("[");
        Operand base = operand();
        Word offset = take("+") ? number() : 0;
        expect("]");
        if (m.name == "st") expect(","), elements = list("{", "}");
        elements.insert(elements.begin(), base);
        transfer(m, elements, offset, space);
    }

    void copy(Operand to, Operand from, size_t bytes) {
        size_t size = bytes % 4 ? 1 : 4;
        Operand held = spare();
        for (size_t at = 0; at < bytes; at += size) {
            transfer({"ld", {}, {size == 1 ? "b8" : "b32"}}, {from, held}, at, LOCAL);
            transfer({"st", {}, {size == 1 ? "b8" : "b32"}}, {to, held}, at, LOCAL);
        }
    }

    void jump(const string &label) { jumps.emplace_back(module.code.size(), label), add(JUMP); }

    void call() {
        Operands results;
        if (tokens.front() == "(") results = list("(", ")"), expect(",");
        string name = next();
        if (!functions.contains(name)) refuse(name);
        const Function &callee = functions[name];
        Operands given = take(",") ? list("(", ")") : Operands{};
        for (size_t k = 0; k < given.size(); k++)
            copy(constant(callee.parameters.at(k).address), given[k], callee.parameters[k].bytes);
        compute({"mov", {}, {"u64"}}, {callee.way_back, constant(module.code.size() + 2)});
        jump(name);
        for (size_t k = 0; k < results.size(); k++)
            copy(results[k], constant(callee.results.at(k).address), callee.results[k].bytes);
    }

    /* A move may split a register into parts, or join some. */
    void move(const Mnemonic &m) {
        Operands to = list("{", "}"), from = (expect(","), list("{", "}"));
        size_t width = bits_in(m.types.at(0)) / std::max(to.size(), from.size());
        Operand whole = from[0];
        for (size_t k = 1; k < from.size(); k++)
            whole = computed({"bfi", {}, {"b64"}}, {from[k], whole, constant(k * width), constant(width)});
        for (size_t k = to.size(); k-- > 1;) compute({"shr", {}, {"u64"}}, {to[k], whole, constant(k * width)});
        compute(m, {to[0], whole});
    }

    /* Modifiers that many instructions have become instructions of their own. */
    void arithmetic(Mnemonic m) {
        Operands operands{operand()};
        if (m.name == "shfl") operands.push_back(take("|") ? operand() : spare());
        while (take(",")) operands.push_back(operand());
        string type = m.types.empty() ? "" : m.types.back();
        bool flushes = m.take("ftz"), saturates = type[0] == 'f' && m.types[0][0] == 'f' && m.take("sat");
        for (size_t k = 1; flushes && type[0] == 'f' && k < operands.size(); k++)
            operands[k] = computed({"flush", {}, {type}}, {operands[k]});
        for (const char *way : {"rni", "rzi", "rmi", "rpi"})
            if (m.take(way)) operands[1] = computed({"round", {way}, {type}}, {operands[1]});
        if (m.name.starts_with("mad") && type[0] != 'f') {
            string part = m.take("lo") ? "lo" : m.take("hi") ? "hi" : m.take("wide") ? "wide" : "";
            operands = {operands[0], computed({"mul", {part}, {type}}, {operands[1], operands[2]}), operands[3]};
            m.name = m.name == "madc" ? "addc" : "add", m.types = {part == "wide" ? "u64" : type};
        }
        compute(m, operands).flow = m.name == "shfl" ? SHUFFLE : NEXT;
        Operand result = operands[0];
        if (saturates) compute({"saturate", {}, {m.types[0]}}, {result, result});
        if (flushes && m.name != "setp" && m.types[0][0] == 'f') compute({"flush", {}, {m.types[0]}}, {result, result});
        if (flushes && type == "f64" && m.take("approx")) /* these give the high word alone */
            compute({"and", {}, {"b64"}}, {result, result, constant(~Word(0) << 32)});
    }

    void instruction(string word) {
        guarded = {};
        if (word == "@") {
            guarded.is_guarded = true, guarded.is_guard_negated = take("!"), guarded.guard = operand();
            word = next();
        }
        Mnemonic m;
        std::istringstream parts(word);
        std::getline(parts, m.name, '.');
        for (string part; std::getline(parts, part, '.');) (bits_in(part) ? m.types : m.modifiers).push_back(part);
        if (m.name == "bra") jump(next());
        else if (m.name == "brx") {
            Operand index = operand();
            expect(","), add(JUMP_BY_TABLE, {index}).target = tables.at(next());
        } else if (m.name == "ret" && function) add(JUMP_TO_REGISTER, {function->way_back});
        else if (m.name == "ret" || m.name == "exit") add(EXIT);
        else if (word == "bar.sync") number(), add(BARRIER);
        else if (m.name == "call") call();
        else if (m.name == "ld" || m.name == "st") load_or_store(m);
        else if (m.name == "mov" || m.name == "cvta") move({"mov", {}, m.types});
        else if (m.name == "trap") compute(m, {});
        else arithmetic(m);
        expect(";");
    }

    void registers() {
        do {
            string name = next();
            if (name[0] == '.') name = next();
            if (take("<")) number(), expect(">");
            else scopes.back()[name] = spare();
        } while (take(","));
        expect(";");
    }

    void table(const string &name) {
        tables[name] = table_labels.size();
        for (table_labels.emplace_back(); !take(";"); take(",")) table_labels.back().push_back(next());
    }

    void block() {
        for (scopes.emplace_back(); !take("}");) {
            string word = next();
            if (word == "{") block();
            else if (word.starts_with(".reg")) registers();
            else if (word == ".local" || word == ".param") variable(LOCAL), expect(";");
            else if (word == ".shared") variable(SHARED), expect(";");
            else if (!take(":")) instruction(word);
            else if (take(".branchtargets")) table(word);
            else labels[word] = module.code.size();
        }
        scopes.pop_back();
    }

    void read_function() {
        Function declared{parameters(LOCAL), {}, spare()};
        string name = next();
        declared.parameters = parameters(LOCAL);
        function = &functions.emplace(name, declared).first->second; /* an earlier declaration has the places */
        for (auto *each : {&function->results, &function->parameters})
            for (const Variable &v : *each) scopes.back()[v.name] = constant(v.address);
        if (take(";")) return;
        labels[name] = module.code.size();
        expect("{"), block();
    }

    void read_kernel() {
        function = nullptr, kernel = &(module.kernels[next()] = {&module, int(module.code.size())});
        parameters(PARAMETERS);
        if (take(".maxntid"))
            for (kernel->most_threads = number(); take(",");) kernel->most_threads *= number();
        if (take(".minnctapersm")) number();
        expect("{"), block();
        guarded = {}, add(EXIT);
    }

  public:
    Parser(const string &ptx, Module &module) : module(module), tokens(tokens_of(ptx)) {
        scopes[0] = {{"%tid.x", THREAD_ID}, {"%ctaid.x", BLOCK_ID}, {"%ntid.x", THREADS}, {"%nctaid.x", BLOCKS},
                     {"%laneid", LANE_ID}};
        while (!tokens.empty()) {
            string word = next();
            if (word == ".func") read_function();
            else if (word == ".entry") read_kernel();
            else if (word == ".global" || word == ".const") variable(DATA), expect(";");
            else if (word == ".shared") variable(SHARED), expect(";");
            else if (word != ".visible" && word != ".weak") refuse(word);
        }
        for (auto &[place, label] : jumps) module.code[place].target = labels.at(label);
        for (auto &names : table_labels) {
            module.tables.emplace_back();
            for (auto &name : names) module.tables.back().push_back(labels.at(name));
        }
        reserve(module.local_bytes, 0, 16);
    }
};

} // namespace

void parse(const std::string &ptx, Module &module) { Parser(ptx, module); }
