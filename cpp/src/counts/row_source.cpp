#include "counts/row_source.hpp"

#include <algorithm>
#include <mutex>
#include <stdexcept>

#include "kernels/dispatch.hpp"
#include "kernels/mixture.hpp"
#include "mixture/scorer.hpp"
#include "runtime/runner.hpp"

namespace neurocensus {
namespace {

constexpr std::int64_t cells_per_task = 128;
/// Moves are tallied group by group, which keeps one group's sums in cache, but within windows of
/// this many cells, which keeps reads from a file close together.
constexpr std::int64_t window_cells = 65536;
constexpr std::size_t terms_per_task = 1024;

class SampleRows final : public Rows {
 public:
  explicit SampleRows(const Sample& sample) : sample_(&sample) {}
  [[nodiscard]] std::int64_t num_cells() const override { return sample_->num_cells(); }
  [[nodiscard]] std::int64_t num_genes() const override { return sample_->num_genes; }
  [[nodiscard]] std::int64_t size_bound(std::int64_t cell, Buffer& /*buffer*/) const override {
    return row_of(*sample_, cell).size;
  }
  [[nodiscard]] Row read(std::int64_t cell, Buffer& /*buffer*/) const override {
    return row_of(*sample_, cell);
  }

 private:
  const Sample* sample_;
};

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

/// Cells that join or leave one group.
struct TallyTask {
  std::int32_t group;
  bool alone;  ///< No other task of the window writes to the group.
  std::vector<const Move*> moves;
};

std::vector<TallyTask> plan_tally(const Move* first, const Move* last, std::int32_t num_groups,
                                  bool divide) {
  std::vector<TallyTask> tasks;
  std::vector<std::int64_t> open_task(num_groups, -1);
  for (const Move* move = first; move != last; ++move) {
    for (const std::int32_t group : {move->from, move->to}) {
      require(group < num_groups, "A move names a group that does not exist.");
      if (group < 0 || move->from == move->to) continue;
      auto& open = open_task[group];
      if (open < 0 || (divide && tasks[open].moves.size() == terms_per_task)) {
        if (open >= 0) tasks[open].alone = false;
        tasks.push_back({group, open < 0, {}});
        open = static_cast<std::int64_t>(tasks.size()) - 1;
      }
      tasks[open].moves.push_back(move);
    }
  }
  return tasks;
}

}  // namespace

RowSource::RowSource(const Sample& sample) : rows_(std::make_unique<SampleRows>(sample)) {}

std::vector<float> RowSource::depths(const std::vector<float>& weights,
                                     const Execution& execution) const {
  require(static_cast<std::int64_t>(weights.size()) == num_genes(), "Give one weight per gene.");
  const Runner runner(execution);
  const auto kernels = kernels::select<kernels::Mixture>(runner.instruction_set());
  std::vector<Rows::Buffer> buffers(runner.num_threads());
  std::vector<float> depths(num_cells());
  runner.for_ranges(num_cells(), cells_per_task, [&](auto begin, auto end, int thread) {
    for (auto cell = begin; cell < end; ++cell) {
      const Row row = rows_->read(cell, buffers[thread]);
      depths[cell] = kernels.weighted_sum(weights.data(), row.genes, row.values, row.size);
    }
  });
  return depths;
}

Sample RowSource::fetch(const std::vector<std::int64_t>& cells, const Execution& execution) const {
  const Runner runner(execution);
  const auto count = static_cast<std::int64_t>(cells.size());
  std::vector<Rows::Buffer> buffers(runner.num_threads());
  std::vector<std::int64_t> starts{0};
  for (const std::int64_t cell : cells) {
    require(cell >= 0 && cell < num_cells(), "A cell to fetch is out of range.");
    starts.push_back(starts.back() + rows_->size_bound(cell, buffers[0]));
    runner.poll();
  }
  Sample sample{num_genes(), std::vector<std::int64_t>(count + 1), {}, {}};
  runner.resize(sample.genes, starts.back());
  runner.resize(sample.values, starts.back());
  runner.for_ranges(count, cells_per_task, [&](auto begin, auto end, int thread) {
    for (auto i = begin; i < end; ++i) {
      const Row row = rows_->read(cells[i], buffers[thread]);
      std::copy_n(row.genes, row.size, sample.genes.data() + starts[i]);
      std::copy_n(row.values, row.size, sample.values.data() + starts[i]);
      sample.offsets[i + 1] = row.size;
    }
  });
  // Close the gaps left by stored zeros and repeated entries.
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t size = sample.offsets[i + 1];
    if (sample.offsets[i] != starts[i]) {
      std::copy_n(sample.genes.data() + starts[i], size, sample.genes.data() + sample.offsets[i]);
      std::copy_n(sample.values.data() + starts[i], size, sample.values.data() + sample.offsets[i]);
    }
    sample.offsets[i + 1] += sample.offsets[i];
  }
  sample.genes.resize(sample.offsets.back());
  sample.values.resize(sample.offsets.back());
  return sample;
}

void RowSource::tally(const std::vector<Move>& moves, std::vector<GeneSums>& sums,
                      const Execution& execution) const {
  const Runner runner(execution);
  const auto kernels = kernels::select<kernels::Mixture>(runner.instruction_set());
  for (auto& group : sums) group.resize(2 * num_genes());
  for (const Move& move : moves) {
    require(move.cell >= 0 && move.cell < num_cells() && move.depth > 0, "A move is out of range.");
  }
  std::vector<Rows::Buffer> buffers(runner.num_threads());
  std::mutex mutex;
  const Move* const end = moves.data() + moves.size();
  for (const Move* first = moves.data(); first != end;) {
    const Move* last = std::find_if(
        first, end, [&](const Move& move) { return move.cell >= first->cell + window_cells; });
    const auto tasks =
        plan_tally(first, last, static_cast<std::int32_t>(sums.size()), runner.num_threads() > 1);
    runner.for_each(static_cast<std::int64_t>(tasks.size()), [&](std::int64_t index, int thread) {
      const TallyTask& task = tasks[index];
      GeneSums& total = sums[task.group];
      GeneSums part(task.alone ? 0 : total.size());
      for (const Move* move : task.moves) {
        const Row row = rows_->read(move->cell, buffers[thread]);
        kernels.tally_row(task.alone ? total.data() : part.data(), row.genes, row.values, row.size,
                          1.0 / move->depth, move->to == task.group ? 1 : -1);
      }
      if (task.alone) return;
      const std::lock_guard lock(mutex);
      for (std::size_t i = 0; i < part.size(); ++i) total[i] += part[i];
    });
    first = last;
  }
}

Assignment RowSource::assign(const Model& model, const Cells& cells, bool with_misfits,
                             const Execution& execution) const {
  require(model.num_genes == num_genes(), "The model and the counts have different genes.");
  require(static_cast<std::int64_t>(cells.depths.size()) == num_cells() &&
              (cells.batches.empty() || cells.batches.size() == cells.depths.size()),
          "Give one depth and one batch per cell.");
  const Runner runner(execution);
  const Scorer scorer(model, cells, runner);
  std::vector<Rows::Buffer> buffers(runner.num_threads());
  std::vector<Scorer::Workspace> workspaces(runner.num_threads());
  Assignment result(num_cells());
  runner.for_ranges(num_cells(), cells_per_task, [&](auto begin, auto end, int thread) {
    for (auto cell = begin; cell < end; ++cell) {
      if (cells.depths[cell] <= 0) continue;
      const Row row = rows_->read(cell, buffers[thread]);
      scorer.assign(row, cell, workspaces[thread], result);
      if (with_misfits) {
        result.misfits[cell] = scorer.misfit(row, cell, result.labels[cell], workspaces[thread]);
      }
    }
  });
  return result;
}

std::unique_ptr<CountSource> memory_source(const CountsView& counts, std::int64_t first_cell,
                                           const Execution& execution) {
  return std::make_unique<RowSource>(std::make_unique<RowReader>(counts, first_cell, execution));
}

}  // namespace neurocensus
