#pragma once

#include <memory>
#include <utility>

#include "counts/rows.hpp"
#include "neurocensus/source.hpp"

namespace neurocensus {

/// The operations of a `CountSource`, on rows that this process can read.
class RowSource final : public CountSource {
 public:
  explicit RowSource(std::unique_ptr<Rows> rows) : rows_(std::move(rows)) {}

  /// Borrows a sample, whose counts have been checked already.
  explicit RowSource(const Sample& sample);

  [[nodiscard]] std::int64_t num_cells() const override { return rows_->num_cells(); }
  [[nodiscard]] std::int64_t num_genes() const override { return rows_->num_genes(); }
  [[nodiscard]] std::vector<float> depths(const std::vector<float>& weights,
                                          const Execution& execution) const override;
  [[nodiscard]] Sample fetch(const std::vector<std::int64_t>& cells,
                             const Execution& execution) const override;
  void tally(const std::vector<Move>& moves, std::vector<GeneSums>& sums,
             const Execution& execution) const override;
  [[nodiscard]] Assignment assign(const Model& model, const Cells& cells, bool with_misfits,
                                  const Execution& execution) const override;

 private:
  std::unique_ptr<Rows> rows_;
};

[[nodiscard]] inline Row row_of(const Sample& sample, std::int64_t cell) {
  const std::int64_t begin = sample.offsets[cell];
  return {sample.genes.data() + begin, sample.values.data() + begin,
          sample.offsets[cell + 1] - begin};
}

}  // namespace neurocensus
