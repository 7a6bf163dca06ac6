#pragma once

// The score by which both markers and the genes of names are ranked.

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace neurocensus {

/// The mean and variance of a gene's ln(1 + x) in one group.
struct LogLevel {
  double mean = 0;
  double variance = 0;
};

struct Effect {
  double mean;   ///< Against the average other group.
  double least;  ///< Against the highest other group.
};

/// All that is needed of some groups to compare one gene of each with the others.
class Rivals {
 public:
  /// Groups that lack the gene need not be added.
  void add(LogLevel level) {
    total_.mean += level.mean;
    total_.variance += level.variance;
    if (level.mean > second_.mean) second_ = level;
    if (second_.mean > first_.mean) std::swap(first_, second_);
  }

  /// For one of those added, among `num_groups` in all.
  [[nodiscard]] Effect effect(LogLevel own, std::int64_t num_groups) const {
    const auto others = static_cast<double>(num_groups - 1);
    const LogLevel average{(total_.mean - own.mean) / others,
                           (total_.variance - own.variance) / others};
    return {cohen(own, average), cohen(own, own.mean < first_.mean ? first_ : second_)};
  }

 private:
  /// Without it a slight shift in an abundant gene, or a stray count in a tiny group, would outrank
  /// a gene that is switched on.
  static constexpr double variance_floor = 0.25;

  static double cohen(LogLevel a, LogLevel b) {
    return (a.mean - b.mean) / std::sqrt((a.variance + b.variance) / 2 + variance_floor);
  }

  LogLevel total_;
  LogLevel first_;
  LogLevel second_;
};

/// `own` and `rest` are the means of x in the group and in all other cells. Ambient RNA is a
/// diluted average of cells, so a gene that a group has only from there is below `rest`. If it
/// is not, as when the soup differs by sample, the gene's true source makes `least` very negative.
inline double marker_score(Effect effect, double own, double rest) {
  const double size = (effect.mean + effect.least) / 2;
  if (size <= 0) return size;
  return own > rest ? size * (1 - rest / own) : 0;
}

}  // namespace neurocensus
