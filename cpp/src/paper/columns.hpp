#pragma once

#include <cstdint>
#include <vector>

#include "paper/scaled.hpp"

namespace neurocensus::paper {

/// Some cells, in increasing order.
using Members = std::vector<std::int32_t>;

/// The scaled counts by gene. Cells are lined up group by group, and so is every gene's column.
class Columns {
 public:
  struct Entry {
    float value;
    std::int32_t place;  ///< Of the cell, in the line.
  };

  struct Span {
    const Entry* entries = nullptr;
    std::int64_t size = 0;

    [[nodiscard]] const Entry* begin() const { return entries; }
    [[nodiscard]] const Entry* end() const { return entries + size; }
  };

  /// One group's part of every column.
  struct Part {
    std::int32_t first_place = 0;
    std::vector<Span> genes;
    /// For each gene, a log-likelihood that no division of the group can exceed.
    std::vector<double> ceilings;
  };

  /// Borrows `counts`.
  Columns(const Scaled& counts, const Runner& runner);

  /// Lines up these groups first, and returns their parts, which hold until the next call.
  [[nodiscard]] std::vector<Part> group(const std::vector<const Members*>& groups,
                                        const Runner& runner);

  [[nodiscard]] Span gene(std::int64_t g) const {
    return {entries_.data() + starts_[g], starts_[g + 1] - starts_[g]};
  }
  [[nodiscard]] std::int32_t cell_at(std::int32_t place) const { return line_[place]; }

 private:
  const LeastLosses* least_losses_;
  std::vector<std::int64_t> starts_;
  std::vector<Entry> entries_;
  std::vector<std::int32_t> line_;
};

}  // namespace neurocensus::paper
