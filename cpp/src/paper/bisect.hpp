#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "paper/em.hpp"

namespace neurocensus::paper {

/// Splits every cluster in two, and remembers the splits in case the same clusters come again.
class Bisector {
 public:
  /// Borrows `counts`, `columns` and `runner`.
  Bisector(const Scaled& counts, Columns& columns, std::int32_t num_selected, const Runner& runner)
      : counts_(&counts), columns_(&columns), runner_(&runner), num_selected_(num_selected) {}

  /// The mixture's labels, with one side of each cluster's best split as a new cluster. Call the
  /// mixture's `update_gains` first.
  [[nodiscard]] std::vector<std::int32_t> split_all(const Mixture& mixture);

 private:
  const Scaled* counts_;
  Columns* columns_;
  const Runner* runner_;
  std::int32_t num_selected_;
  std::map<Members, Members> known_;  ///< From a cluster's cells to those that split off.
};

}  // namespace neurocensus::paper
