#include "assist/corpus/sources.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "support/settings.h"

namespace fusewright {
namespace {

std::vector<CorpusSource> built_in_sources() {
  const std::string nvidia = "NVIDIA's documentation terms";
  return {{.name = "cuda",
           .summary = "The CUDA programming, best practices and Hopper tuning guides",
           .pages = {"https://docs.nvidia.com/cuda/cuda-programming-guide/index.html",
                     "https://docs.nvidia.com/cuda/cuda-c-best-practices-guide/index.html",
                     "https://docs.nvidia.com/cuda/hopper-tuning-guide/index.html"},
           .licence = nvidia},
          {.name = "ptx",
           .summary = "The PTX instruction set",
           .pages = {"https://docs.nvidia.com/cuda/parallel-thread-execution/index.html"},
           .licence = nvidia},
          {.name = "cutlass",
           .summary = "CUTLASS and CuTe: documentation, headers and examples",
           .git = "https://github.com/NVIDIA/cutlass.git",
           .folders = {"media/docs", "include", "examples"}},
          {.name = "triton",
           .summary = "Triton: documentation, tutorials and the language",
           .git = "https://github.com/triton-lang/triton.git",
           .folders = {"docs", "python/tutorials", "python/triton/language"}},
          {.name = "hip",
           .summary = "The HIP documentation and headers",
           .git = "https://github.com/ROCm/HIP.git",
           .folders = {"docs", "include"}},
          {.name = "flash-attention",
           .summary = "Attention kernels in CUDA and CuTe",
           .git = "https://github.com/Dao-AILab/flash-attention.git"},
          {.name = "thunderkittens",
           .summary = "Tile primitives, and kernels built on them",
           .git = "https://github.com/HazyResearch/ThunderKittens.git"},
          {.name = "liger",
           .summary = "Triton kernels for training language models",
           .git = "https://github.com/linkedin/Liger-Kernel.git",
           .folders = {"src"}}};
}

CorpusSource source_of_table(const std::string& name, const Json& table, const std::string& place) {
  if (!table.is_object()) throw input_error("{} must be a table, as in [{}]", place, name);
  CorpusSource source{.name = name};
  const std::map<std::string, std::string*> texts{{"summary", &source.summary},
                                                  {"git", &source.git},
                                                  {"licence", &source.licence},
                                                  {"license", &source.licence}};
  const std::map<std::string, std::vector<std::string>*> lists{{"folders", &source.folders},
                                                               {"pages", &source.pages}};
  for (const auto& [key, value] : table.items()) {
    const Json list = value.is_array() ? value : Json::array({value});
    if (!texts.contains(key) && !lists.contains(key)) {
      throw input_error("{} has the key '{}'; the keys are git, folders, pages, licence and summary", place,
                        key);
    }
    if (!std::ranges::all_of(list, &Json::is_string) || (texts.contains(key) && value.is_array())) {
      throw input_error("{}: {} must be {}", place, key, texts.contains(key) ? "text" : "a list of texts");
    }
    if (texts.contains(key)) *texts.at(key) = value;
    if (lists.contains(key)) *lists.at(key) = list.get<std::vector<std::string>>();
  }
  if (source.git.empty() == source.pages.empty()) throw input_error("{} needs either git or pages", place);
  return source;
}

}  // namespace

Path corpus_sources_file() { return config_folder() / "corpus.toml"; }

std::vector<CorpusSource> corpus_sources() {
  std::vector<CorpusSource> sources = built_in_sources();
  const Path file = corpus_sources_file();
  if (!std::filesystem::exists(file)) return sources;
  const Json tables = read_toml(file);
  for (const auto& [name, table] : tables.items()) {
    CorpusSource source = source_of_table(name, table, fmt::format("{}: {}", file.string(), name));
    std::erase_if(sources, [&](const CorpusSource& other) { return other.name == source.name; });
    sources.push_back(std::move(source));
  }
  return sources;
}

}  // namespace fusewright
