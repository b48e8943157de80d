#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace fusewright {

class Sha256 {
 public:
  Sha256();

  void add(std::string_view bytes);
  std::string finish();  // 64 hex digits.

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string sha256(std::string_view bytes);

// Unguessable: fit for secrets.
std::string random_hex(int digits);

bool is_hex(std::string_view text, size_t digits);

}  // namespace fusewright
