#pragma once

// The C library's log and exp round differently from one processor to the next. These use only
// basic arithmetic, so they give the same bits everywhere, to about 2 units in the last place.

#include <cmath>
#include <cstdint>

#include "runtime/bits.hpp"

namespace neurocensus::portable {

constexpr double ln2 = 0.6931471805599453;

/// ln x for positive normal x.
inline double log(double x) {
  const auto bits = bit_cast<std::int64_t>(x);
  const std::int64_t exponent = (bits - 0x3fe6a09e667f3bcdLL) >> 52;
  const auto m = bit_cast<double>(bits - exponent * (std::int64_t{1} << 52));
  const double z = (m - 1) / (m + 1);
  const double w = z * z;
  double series = 2.0 / 21;
  for (int odd = 19; odd > 0; odd -= 2) series = series * w + 2.0 / odd;
  return static_cast<double>(exponent) * ln2 + z * series;
}

/// e^x; 0 below -700.
inline double exp(double x) {
  if (x < -700) return 0;
  const double n = std::floor((x > 710 ? 710 : x) / ln2 + 0.5);
  const double t = (x - n * 0.693145751953125) - n * 1.42860682030941723212e-6;
  double series = 1;
  for (int k = 13; k > 0; --k) series = 1 + series * t * (1.0 / k);
  return std::ldexp(series, static_cast<int>(n));
}

}  // namespace neurocensus::portable
