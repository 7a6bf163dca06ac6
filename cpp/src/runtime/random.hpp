#pragma once

#include <cstdint>

namespace neurocensus {

/// SplitMix64's finaliser: a bijection in which every input bit affects every output bit.
constexpr std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebULL;
  return bits ^ (bits >> 31U);
}

/// A random stream keyed by a seed and a work item, so that draws do not depend on which thread
/// makes them. The standard library's distributions differ between implementations.
class Random {
 public:
  constexpr Random(std::uint64_t seed, std::uint64_t item)
      : state_(scramble(scramble(seed + increment) ^ item)) {}

  constexpr std::uint64_t bits() { return scramble(state_ += increment); }

  /// Uniform on the open interval (0, 1).
  constexpr double uniform() { return (static_cast<double>(bits() >> 12U) + 0.5) * 0x1p-52; }

  /// Uniform on 0, 1, ..., count - 1.
  constexpr std::int64_t below(std::int64_t count) {
    return static_cast<std::int64_t>(uniform() * static_cast<double>(count));
  }

 private:
  static constexpr std::uint64_t increment = 0x9e3779b97f4a7c15ULL;
  std::uint64_t state_;
};

}  // namespace neurocensus
