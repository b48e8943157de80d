#pragma once

#include <clocale>

namespace fusewright {

// libarchive converts entry names to the thread's locale, and drops those that "C" cannot spell.
class Utf8Locale {
 public:
  Utf8Locale() : locale_(::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), previous_(::uselocale(locale_)) {}
  ~Utf8Locale() {
    ::uselocale(previous_);
    if (locale_ != nullptr) ::freelocale(locale_);
  }

 private:
  locale_t locale_, previous_;
};

}  // namespace fusewright
