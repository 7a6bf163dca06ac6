#include <algorithm>

#include "counts/dataset.hpp"
#include "neurocensus/markers.hpp"

namespace neurocensus {

extern const Pass::Kind summed_pass;

namespace {

Pass::Work prepare_sums(const Arrays& /*tables*/, const Runner& /*runner*/) {
  return [](const PassCells& cells) {
    cells.sum_by_group(cells.input<std::int32_t>("groups"), cells.source.num_genes(),
                       [](std::int64_t, Row row, double* sums, int) {
                         for (std::int64_t i = 0; i < row.size; ++i) {
                           sums[row.genes[i]] += rounded<16>(row.values[i]);
                         }
                       });
    return Arrays();
  };
}

}  // namespace

const Pass::Kind summed_pass{"summed", prepare_sums};

std::vector<double> summed_counts(const CountSource& counts,
                                  const std::vector<std::int32_t>& labels,
                                  const Execution& execution) {
  const std::int64_t num_groups = count_groups(labels, counts.num_cells(), "label");
  const std::int64_t width = counts.num_genes();
  require_memory(2.0 * sizeof(double) * static_cast<double>(num_groups * width), num_groups,
                 "groups");
  CellList cells;
  for (std::int64_t cell = 0; cell < length(labels); ++cell) {
    if (labels[cell] >= 0) cells.push_back(cell);
  }
  GroupSums sums;
  counts.run({summed_pass, {}}, cells, {{"groups", pick(labels, cells)}}, sums, execution);
  std::vector<double> table(num_groups * width);
  for (std::int64_t k = 0; k < length(sums); ++k) {
    std::copy(sums[k].begin(), sums[k].end(), table.begin() + k * width);
  }
  return table;
}

}  // namespace neurocensus
