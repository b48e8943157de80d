#pragma once

// Templates and skills: Markdown files that are built in, or lie in the user's config folder.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace fusewright {

struct Recipe {
  std::string name;
  std::string description;
  std::string body;
  std::vector<std::string> arguments;             // An optional one ends in '?'.
  std::optional<std::vector<std::string>> tools;  // The only ones that it may use.
  bool searches = false;                          // The corpus is searched even without --corpus.
};

Recipe parse_recipe(const std::string& name, std::string_view text, const std::string& origin);

// `kind` is "templates" or "skills". A user's file replaces a built-in one of the same name.
std::vector<Recipe> recipes_of(const std::string& kind);
Recipe recipe_named(const std::string& kind, const std::string& name);

// Reads KEY=VALUE pairs, and checks them against the template.
std::map<std::string, std::string> template_values(const Recipe& recipe,
                                                   const std::vector<std::string>& pairs);

// Fills in each {{key}} and {{prompt}}. A line that names a missing value is left out.
std::string filled_template(const Recipe& recipe, std::map<std::string, std::string> values,
                            const std::string& prompt);

}  // namespace fusewright
