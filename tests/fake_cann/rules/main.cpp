// rules TOYS [CASE]: runs every case, each as a child, and judges what it leaves behind.
#include <glob.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "rig.h"

static std::vector<string> split(const string &text, char mark) {
    std::vector<string> parts;
    for (size_t start = 0, end; start < text.size(); start = end + 1) {
        end = (text + mark).find(mark, start);
        parts.push_back(text.substr(start, end - start));
    }
    return parts;
}

[[noreturn]] static void become(const Case &each, const string &folder) {
    OK(mkdir(folder.c_str(), 0755) || chdir(folder.c_str()));
    dup2(open("stderr", O_WRONLY | O_CREAT, 0644), 2);
    string here = getcwd(nullptr, 0);
    setenv("TMPDIR", here.c_str(), 1);
    setenv("ASCEND_PROCESS_LOG_PATH", here.c_str(), 1);
    setenv("FAKE_CANN_LOG", "calls", 1);
    setenv("FAKE_CANN_OP_TIMEOUT_UNIT_MS", "20", 1);
    for (const string &setting : split(each.environment, ' ')) putenv(strdup(setting.c_str()));
    rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    alarm(60);
    execl("/proc/self/exe", "rules", toys.c_str(), each.name, nullptr);
    _exit(127);
}

static bool evidence_matches(const Case &each, const string &file) {
    std::vector<string> expected = split(each.evidence, ';'), found;
    for (const string &line : split(read_file(file), '\n')) {
        if (line.rfind("VIOLATION ", 0) == 0 || line.rfind("LEAK ", 0) == 0) found.push_back(line);
    }
    bool same = found.size() == expected.size();
    for (size_t i = 0; same && i < found.size(); i++) same = found[i].rfind(expected[i], 0) == 0;
    return same;
}

static const char *fault_of(const Case &each, const string &folder) {
    int status, child = fork();
    if (child == 0) become(each, folder);
    waitpid(child, &status, 0);
    // As the subreaper, this process inherits any device that its host left, dead or alive.
    int orphans = 0;
    while (waitpid(-1, nullptr, 0) > 0) orphans++;
    status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
    glob_t left;
    if (status != each.status) return "wrong exit status";
    if (orphans > 0 && status >= 0) return "a device process was left";
    if (glob((folder + "/fake-cann-*").c_str(), 0, nullptr, &left) == 0) return "a folder was left";
    if (!evidence_matches(each, folder + "/calls")) return "wrong evidence in the call log";
    if (!evidence_matches(each, folder + "/stderr")) return "wrong evidence on stderr";
    return nullptr;
}

int main(int count, char **words) {
    toys = count > 1 ? words[1] : "";
    for (const Case &each : cases) {
        if (count == 3 && strcmp(each.name, words[2]) == 0) return each.run(), 0;
    }
    IS(count, 2);
    OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
    alarm(600);
    size_t passed = 0;
    for (const Case &each : cases) {
        string folder = std::to_string(&each - cases.data());
        const char *fault = fault_of(each, folder);
        passed += !fault;
        if (!fault) continue;
        printf("FAILED %s: %s\n%s", each.name, fault, read_file(folder + "/stderr").c_str());
    }
    printf("%zu of %zu cases passed\n", passed, cases.size());
    return passed != cases.size();
}
