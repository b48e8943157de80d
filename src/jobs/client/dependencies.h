#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace fusewright {

// The files, among the neighbours of `file`, that it names and so needs on another machine:
//   Python     the modules that it imports, looked for beside it and in `roots`; source files that it quotes
//   C and CUDA the source files that it quotes, as in #include "tile.cuh"
//   YAML       the source files that it names, as a competition's task.yml does
//   ONNX       its external data
// Nothing is run, so a module whose name is computed is not found. Data files are never guessed at.
std::vector<Path> direct_dependencies(const Path& file, const std::vector<Path>& roots);

// "a.b" for `import a.b`; "..a" and "..a.c" for `from ..a import c`.
std::vector<std::string> python_imports(std::string_view source);

std::vector<std::string> onnx_external_files(std::string_view model);

}  // namespace fusewright
