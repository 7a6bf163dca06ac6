#pragma once

// What a pass is written against. To add one:
//
//   1. Beside its algorithm, write `Pass::Work prepare(const Arrays& tables, const Runner&)`. It
//      builds what it needs from the tables, and returns a function of `PassCells`.
//   2. Name it in a `Pass::Kind`, and list that in drivers/passes.cpp, where workers look it up.
//   3. Call `counts.run({kind, tables}, cells, inputs, sums, runner.nested())`.
//
// A cell's outputs and terms must not depend on which other cells come with it. `tally` in
// model/moments.cpp gives sums, and `best_clusters` in model/e_step.cpp gives outputs.

#include <cstdint>
#include <functional>
#include <vector>

#include "neurocensus/source.hpp"
#include "runtime/basics.hpp"
#include "runtime/runner.hpp"

namespace neurocensus {

/// Counts whose rows this process can read, from many threads at once.
class LocalSource : public CountSource {
 public:
  /// Room for reading. Each thread needs its own.
  struct alignas(64) Buffer {
    std::vector<std::int32_t> genes;
    std::vector<float> values;
    std::vector<std::int64_t> stored[2];  ///< The bytes of a file's values and indices.
  };
  using Visit = std::function<void(std::int64_t, Row)>;

  /// Calls `visit(i, row of cells[i])` for each i in [begin, end), in order. A row lasts for that
  /// call. Throws `std::invalid_argument` on bad counts.
  virtual void read(const CellList& cells, std::int64_t begin, std::int64_t end, Buffer& buffer,
                    const Visit& visit) const = 0;

  /// At least the size of the cell's row, without reading it if possible.
  [[nodiscard]] virtual std::int64_t size_bound(std::int64_t cell, Buffer& buffer) const = 0;

  [[nodiscard]] SparseRows fetch(const CellList& cells, const Execution& execution) const final;
  /// The same, in memory that `rows` already has.
  void fetch_into(SparseRows& rows, const CellList& cells, const Runner& runner) const;
  Arrays run(const Pass& pass, const CellList& cells, const Arrays& inputs, GroupSums& sums,
             const Execution& execution) const final;
};

/// Borrows rows that have been checked already.
class SampleSource final : public LocalSource {
 public:
  explicit SampleSource(const SparseRows& rows) : rows_(&rows) {}
  explicit SampleSource(SparseRows&&) = delete;

  [[nodiscard]] std::int64_t num_cells() const override { return rows_->num_cells(); }
  [[nodiscard]] std::int64_t num_genes() const override { return rows_->num_genes; }
  [[nodiscard]] std::int64_t size_bound(std::int64_t cell, Buffer& /*buffer*/) const override {
    return rows_->row(cell).size;
  }
  void read(const CellList& cells, std::int64_t begin, std::int64_t end, Buffer& /*buffer*/,
            const Visit& visit) const override {
    for (auto i = begin; i < end; ++i) visit(i, rows_->row(cells[i]));
  }

 private:
  const SparseRows* rows_;
};

/// The cells that one call of a pass works on, numbered from 0. There may be none.
class PassCells {
 public:
  const LocalSource& source;
  const CellList& cells;
  const Arrays& inputs;
  GroupSums& sums;
  const Runner& runner;

  [[nodiscard]] std::int64_t size() const { return length(cells); }

  /// An input that has `width` values for each cell.
  template <class T>
  [[nodiscard]] const std::vector<T>& input(const char* name, std::int64_t width = 1) const {
    const std::vector<T>& values = inputs.get<T>(name);
    if (length(values) != width * size()) throw std::logic_error("A pass lacks inputs.");
    return values;
  }

  /// Calls `body(i, row, thread)` for each cell, in parallel.
  void for_each(const std::function<void(std::int64_t, Row, int)>& body) const;

  /// Calls `body(entry, row, sums, thread)` to add a cell's terms to the `width` sums of
  /// `groups[entry]`, unless that is negative. With m entries for each cell, the cell is entry/m.
  /// Terms must be rounded, as by `rounded`. Cells come group by group, to keep the sums in cache.
  void sum_by_group(const std::vector<std::int32_t>& groups, std::int64_t width,
                    const std::function<void(std::int64_t, Row, double*, int)>& body) const;
};

/// The nearest multiple of 2^-Bits, for |term| < 2^(51 - Bits). Sums of these are exact while they
/// stay below 2^(53 - Bits).
template <int Bits>
[[nodiscard]] constexpr double rounded(double term) {
  constexpr double shift = 0x1.8p52 / static_cast<double>(std::int64_t{1} << Bits);
  return (term + shift) - shift;
}

/// Adds `terms` to `total`, which grows to fit them.
void add_sums(std::vector<double>& total, const std::vector<double>& terms);

/// Tables: `weights` by gene. Output: `depths`.
extern const Pass::Kind depths_pass;

}  // namespace neurocensus
