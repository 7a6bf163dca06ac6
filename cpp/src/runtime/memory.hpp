#pragma once

#include <cstdint>
#include <vector>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace neurocensus {

/// A vector of zeros, on huge pages where the system offers them. For arrays of many megabytes
/// that saves most of the cost of first touching them, and of jumping about in them.
template <class T>
[[nodiscard]] std::vector<T> large_vector(std::size_t size) {
  std::vector<T> values;
  values.reserve(size);
#ifdef MADV_HUGEPAGE
  constexpr std::size_t page = std::size_t{1} << 21U;
  const std::size_t skipped =
      (page - reinterpret_cast<std::uintptr_t>(values.data()) % page) % page;
  if (size * sizeof(T) >= skipped + page) {
    madvise(reinterpret_cast<char*>(values.data()) + skipped,
            (size * sizeof(T) - skipped) / page * page, MADV_HUGEPAGE);
  }
#endif
  values.resize(size);
  return values;
}

}  // namespace neurocensus
