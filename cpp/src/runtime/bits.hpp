#pragma once

#include <cstring>

namespace neurocensus {

/// C++20's `std::bit_cast`. The bits of floats that are not negative sort as the floats do.
template <class To, class From>
[[nodiscard]] To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to{};
  std::memcpy(&to, &from, sizeof to);
  return to;
}

}  // namespace neurocensus
