// A stand-in libhiprtc, which has the host's C++ compiler build a kernel for the stand-in libamdhip64.

#include <dlfcn.h>
#include <stdlib.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "rules.hpp"

namespace fs = std::filesystem;
using stand_in::require;

namespace {

enum Result { SUCCESS = 0, INVALID_OPTION = 5, COMPILATION = 6 };

struct Program {
    std::string text, log, code;
};

std::string read(const fs::path& path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

std::string for_shell(const std::string& word) {
    std::string text = "'";
    for (char letter : word) text += letter == '\'' ? "'\\''" : std::string(1, letter);
    return text + "'";
}

// The line that exports the kernel, which is declared as `__launch_bounds__(THREADS) NAME(`.
std::string description(const std::string& text) {
    const std::string marker = "__launch_bounds__(";
    const size_t at = text.rfind(marker);
    require(at != std::string::npos, "the text has no kernel with launch bounds");
    const size_t start = at + marker.size(), end = text.find(") ", start);
    const std::string name = text.substr(end + 2, text.find('(', end) - end - 2);
    return "extern \"C\" const stand_in::Kernel " + name + "_stand_in = stand_in::Entry<" + name + ">::describe(" +
           text.substr(start, end - start) + ");\n";
}

fs::path own_folder() {
    Dl_info library;
    dladdr(reinterpret_cast<void*>(own_folder), &library);
    return fs::path(library.dli_fname).parent_path();
}

Result copy(const std::string& bytes, char* to) {
    std::memcpy(to, bytes.data(), bytes.size());
    return SUCCESS;
}

}  // namespace

extern "C" {

Result hiprtcCreateProgram(Program** program, const char* text, const char*, int headers, const char**, const char**) {
    require(program && text && headers == 0, "hiprtcCreateProgram needs a text, and here takes no headers");
    *program = new Program{text, "", ""};
    return SUCCESS;
}

Result hiprtcCompileProgram(Program* program, int count, const char** options) {
    std::string target, macros;
    for (int index = 0; index < count; ++index) {
        const std::string option = options[index];
        if (option.starts_with("--offload-arch=")) target = option.substr(option.find('=') + 1);
        if (option.starts_with("-D")) macros += " " + for_shell(option);
    }
    if (target.empty()) return INVALID_OPTION;

    std::string folder = fs::temp_directory_path() / "hip-stand-in-XXXXXX";
    require(mkdtemp(folder.data()), "cannot make a temporary folder");
    std::ofstream(folder + "/kernel.cpp") << program->text << description(program->text);
    // Undefined behaviour stops the process, since AMD's compiler might make anything of it.
    const std::string command =
        "cd " + for_shell(folder) + " && c++ -std=c++17 -w -pipe -shared -fPIC -fno-exceptions -fno-gnu-unique " +
        "-fsanitize=alignment,float-cast-overflow,integer-divide-by-zero,shift,signed-integer-overflow " +
        "-fsanitize-undefined-trap-on-error -nostdlib -include " + for_shell(own_folder() / "device.hpp") + macros +
        " kernel.cpp -o kernel.so -lm -lc -lgcc 2>log";
    const bool compiled = system(command.c_str()) == 0;
    program->log = read(folder + "/log");
    if (compiled) {
        const std::string library = read(folder + "/kernel.so");
        program->code = stand_in::CODE_MAGIC + (target + " " + std::to_string(library.size()) + "\n") + library;
    }
    fs::remove_all(folder);
    return compiled ? SUCCESS : COMPILATION;
}

Result hiprtcDestroyProgram(Program** program) {
    require(program && *program, "hiprtcDestroyProgram needs a program");
    delete *program;
    *program = nullptr;
    return SUCCESS;
}

Result hiprtcGetProgramLogSize(Program* program, size_t* size) { return *size = program->log.size(), SUCCESS; }
Result hiprtcGetProgramLog(Program* program, char* log) { return copy(program->log, log); }
Result hiprtcGetCodeSize(Program* program, size_t* size) { return *size = program->code.size(), SUCCESS; }
Result hiprtcGetCode(Program* program, char* code) { return copy(program->code, code); }
}
