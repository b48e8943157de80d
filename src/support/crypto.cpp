#include "support/crypto.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

#include <vector>

#include "base/error.h"

namespace fusewright {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";

std::string to_hex(const std::vector<unsigned char>& bytes) {
  std::string text;
  for (const unsigned char byte : bytes) text += {kHexDigits[byte >> 4], kHexDigits[byte & 15]};
  return text;
}

}  // namespace

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) != 1) {
    throw environment_error("OpenSSL offers no SHA-256; check the file that OPENSSL_CONF names");
  }
}

void Sha256::add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

std::string Sha256::finish() {
  std::vector<unsigned char> digest(32);
  EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr);
  return to_hex(digest);
}

std::string sha256(std::string_view bytes) {
  Sha256 hash;
  hash.add(bytes);
  return hash.finish();
}

std::string random_hex(int digits) {
  std::vector<unsigned char> bytes((digits + 1) / 2);
  if (RAND_bytes(bytes.data(), bytes.size()) != 1) throw environment_error("the system gave no random bytes");
  return to_hex(bytes).substr(0, digits);
}

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of(kHexDigits) == std::string_view::npos;
}

}  // namespace fusewright
