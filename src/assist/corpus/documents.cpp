#include "assist/corpus/documents.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "assist/corpus/passages.h"
#include "base/error.h"
#include "base/text.h"

namespace fusewright {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLicenceHeadBytes = 4000;
constexpr int kMaxFolderDepth = 64;

bool is_licence_file(const Path& file) {
  const std::string name = to_lower(file.filename().string());
  const bool named =
      name.starts_with("license") || name.starts_with("licence") || name.starts_with("copying");
  return named &&
         (!is_indexable(file) || name.ends_with(".txt") || name.ends_with(".md") || name.ends_with(".rst"));
}

std::vector<fs::directory_entry> visible_entries(const Path& folder) {
  std::vector<fs::directory_entry> entries;
  for (const auto& entry : fs::directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && name != "node_modules" && name != "__pycache__" && !entry.is_symlink())
      entries.push_back(entry);
  }
  std::sort(entries.begin(), entries.end());
  return entries;
}

std::string licence_in(const std::vector<fs::directory_entry>& entries, const Path& root) {
  std::vector<std::string> names;
  for (const auto& entry : entries) {
    if (!entry.is_regular_file() || !is_licence_file(entry.path())) continue;
    const std::string known = recognised_licence(MappedFile(entry.path()).bytes());
    const std::string name = known.empty() ? "see " + entry.path().lexically_relative(root).string() : known;
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return join(names, ", ");
}

struct FolderWalk {
  const Path& root;
  const std::vector<std::string>& folders;
  std::vector<Document> documents;

  bool is_chosen(const std::string& name, bool is_folder) const {
    return folders.empty() || std::ranges::any_of(folders, [&](const std::string& folder) {
             const std::string chosen = folder.ends_with('/') ? folder : folder + "/";
             return (name + "/").starts_with(chosen) || (is_folder && chosen.starts_with(name + "/"));
           });
  }

  void visit(const Path& folder, std::string licence, int depth) {
    if (depth > kMaxFolderDepth)
      throw input_error("{} has folders nested more than {} deep", root.string(), kMaxFolderDepth);
    const std::vector<fs::directory_entry> entries = visible_entries(folder);
    if (const std::string own = licence_in(entries, root); !own.empty()) licence = own;
    for (const auto& entry : entries) {
      const std::string name = entry.path().lexically_relative(root);
      if (!is_chosen(name, entry.is_directory())) continue;
      if (entry.is_directory()) visit(entry.path(), licence, depth + 1);
      if (!entry.is_regular_file() || !is_indexable(entry.path()) || is_licence_file(entry.path())) continue;
      if (documents.size() == kMaxDocuments)
        throw input_error("{} has more than {} files; add its folders one by one", root.string(),
                          kMaxDocuments);
      documents.push_back({entry.path(), name, licence});
    }
  }
};

}  // namespace

std::vector<Document> documents_under(const Path& root, const std::vector<std::string>& folders,
                                      const std::string& licence) {
  if (fs::is_regular_file(root)) return {{root, root.filename(), licence}};
  FolderWalk walk{root, folders};
  walk.visit(root, licence, 0);
  return std::move(walk.documents);
}

std::string declared_licence(std::string_view text) {
  constexpr std::string_view kKey = "SPDX-License-Identifier:";
  const size_t at = text.substr(0, kLicenceHeadBytes).find(kKey);
  if (at == std::string_view::npos) return "";
  const std::string_view rest = text.substr(at + kKey.size(), 100);
  const auto outside_name = [](unsigned char c) {
    return std::isalnum(c) == 0 && std::string_view(" .+-()").find(c) == std::string_view::npos;
  };
  const std::string_view name(rest.begin(), std::ranges::find_if(rest, outside_name));
  return std::string(trim(name.substr(0, name.find(" --"))));
}

std::string recognised_licence(std::string_view text) {
  // The first that matches wins, so a licence comes before those whose words it includes.
  static constexpr std::array<std::string_view, 3> kMarks[] = {
      {"Apache-2.0 WITH LLVM-exception", "apachelicense", "llvmexceptions"},
      {"Apache-2.0", "apachelicense", "version20"},
      {"MPL-2.0", "mozillapubliclicenseversion20", ""},
      {"AGPL-3.0", "gnuafferogeneralpubliclicenseversion3", ""},
      {"LGPL-3.0", "gnulessergeneralpubliclicenseversion3", ""},
      {"LGPL-2.1", "gnulessergeneralpubliclicenseversion21", ""},
      {"GPL-3.0", "gnugeneralpubliclicenseversion3", ""},
      {"GPL-2.0", "gnugeneralpubliclicenseversion2", ""},
      {"BSD-3-Clause", "redistributionanduseinsourceandbinaryforms", "endorseorpromote"},
      {"BSD-2-Clause", "redistributionanduseinsourceandbinaryforms", ""},
      {"MIT", "permissionisherebygrantedfreeofcharge", "substantialportions"}};
  if (std::string declared = declared_licence(text); !declared.empty()) return declared;
  std::string letters = to_lower(text.substr(0, kLicenceHeadBytes));
  std::erase_if(letters, [](unsigned char c) { return std::isalnum(c) == 0; });
  for (const auto& [name, first, second] : kMarks) {
    if (letters.find(first) != std::string::npos && letters.find(second) != std::string::npos)
      return std::string(name);
  }
  return letters.starts_with("mitlicense") ? "MIT" : "";
}

}  // namespace fusewright
