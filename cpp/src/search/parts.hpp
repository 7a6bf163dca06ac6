#pragma once

// Parts of a sample, merged until those that remain are distinct.

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "neurocensus/separation.hpp"
#include "search/axes.hpp"
#include "search/shapes.hpp"

namespace neurocensus {

/// The length of the genes' effect sizes between two parts, each weighted by its fold change.
struct Markers {
  double graded = 0;  ///< Any change counts, and a large one most.
  /// Only genes that are nearly on in one part and off in the other, as those of a gradient's
  /// halves are not. One clean marker gives about 2.
  double on_off = 0;
  bool lone = false;  ///< They differ by the chance absence of one gene.

  [[nodiscard]] Markers times(double factor) const { return {graded * factor, on_off * factor}; }
};

struct Contrast {
  bool gap = false;  ///< Along the discriminant is a valley, which covarying genes cannot give.
  Markers markers;
  double d_prime = 0;
};

class Parts {
 public:
  Parts(const Axes& axes, const Graph& graph, const Labels& labels, const Runner& runner);

  /// Merges the most closely linked pair that is not `distinct`, or has too few cells, until there
  /// is none. Returns the number of parts left.
  std::int32_t merge_unless(std::int64_t min_cells,
                            const std::function<bool(const Contrast&)>& distinct);

  [[nodiscard]] Labels labels() const;
  /// The markers between two parts, by the numbers that `labels` gives them.
  [[nodiscard]] Markers markers(std::int32_t first, std::int32_t second) const;
  [[nodiscard]] Contrast contrast(std::int32_t first, std::int32_t second) const;

 private:
  struct Part {
    Labels cells;
    Scatter scatter;
    std::vector<float> roots;    ///< Each gene's sum.
    std::vector<float> squares;  ///< And that of their squares.
    std::vector<double> links;   ///< To each part.
  };

  /// The axes and the cut were fitted to these same cells, which flatters small parts.
  [[nodiscard]] double flattery(std::int32_t first, std::int32_t second) const;
  void merge(std::int32_t kept, std::int32_t gone);

  const Axes* axes_;
  kernels::Points kernels_;
  std::vector<Part> parts_;
};

}  // namespace neurocensus
