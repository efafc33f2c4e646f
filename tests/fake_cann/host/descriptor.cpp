// The JSON that describes AICPU operators: objects and plain strings, and nothing else.
#include "host.h"

namespace fake {

class Json {
public:
    explicit Json(const string &source) : source(source) {}

    string quoted() {
        expect('"');
        size_t start = at;
        while (at < source.size() && source[at] >= ' ' && !strchr("\"\\", source[at])) at++;
        if (source[at] != '"') refuse(PARAM_INVALID, "descriptor: bad string at byte %zu", start);
        return source.substr(start, at++ - start);
    }

    template <class Member> void object(Member member) {
        expect('{');
        do {
            string key = quoted();
            expect(':');
            member(key);
        } while (accept(','));
        expect('}');
    }

    bool ended() {
        while (at < source.size() && source[at] && strchr(" \t\r\n", source[at])) at++;
        return at == source.size();
    }

private:
    const string &source;
    size_t at = 0;

    bool accept(char mark) { return !ended() && source[at] == mark && ++at; }

    void expect(char mark) {
        if (!accept(mark)) refuse(PARAM_INVALID, "descriptor: expected %c at byte %zu", mark, at);
    }
};

static Kernel check_operator(std::map<string, string> &info) {
    static const char *const FIXED[][2] = {
        {"engine", "DNN_VM_AICPU"}, {"computeCost", "100"},   {"flagAsync", "False"},
        {"flagPartial", "False"},   {"userDefined", "False"},
    };
    for (auto [key, value] : FIXED) {
        if (info[key] != value) refuse(PARAM_INVALID, "descriptor: %s must be %s", key, value);
    }
    string symbol = info["functionName"], library = info["kernelSo"], kind = info["opKernelLib"];
    require(!symbol.empty() && symbol.size() < 200, "descriptor: functionName has 1..199 bytes");
    require(!library.empty() && library.size() < 100, "descriptor: kernelSo has 1..99 bytes");
    require(library.find('/') == string::npos, "descriptor: kernelSo is a bare file name");
    require(kind == "AICPUKernel" || kind == "KFCKernel", "descriptor: opKernelLib is unknown");
    require(info.size() == 8, "descriptor: opInfo has an unknown key");
    return {kind == "KFCKernel" ? Engine::Bootstrap : Engine::Aicpu, library, {symbol, ""}};
}

static Kernel parse_operator(Json &json) {
    std::map<string, string> info;
    json.object([&](const string &section) {
        require(section == "opInfo" && info.empty(), "descriptor: an operator has only opInfo");
        json.object([&](const string &key) {
            require(info.emplace(key, json.quoted()).second, "descriptor: a key is repeated");
        });
    });
    return check_operator(info);
}

std::map<string, Kernel> parse_descriptor(const string &source) {
    Json json(source);
    std::map<string, Kernel> kernels;
    json.object([&](const string &name) {
        bool fresh = kernels.emplace(name, parse_operator(json)).second;
        require(fresh, "descriptor: an operator is repeated");
    });
    require(json.ended(), "descriptor: text follows the object");
    return kernels;
}

}  // namespace fake
