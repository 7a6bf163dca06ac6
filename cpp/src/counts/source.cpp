#include "counts/source.hpp"

#include <algorithm>
#include <mutex>

#include "kernels/dispatch.hpp"
#include "kernels/mixture.hpp"

namespace neurocensus {
namespace {

constexpr std::int64_t cells_per_task = 128;
constexpr std::int64_t cells_per_fetch = 8192;
/// Sums go group by group within windows of this many cells, which keeps reads from a file close
/// together.
constexpr std::int64_t window_cells = 65536;
constexpr std::size_t terms_per_task = 1024;

void check_cells(const CellList& cells, std::int64_t num_cells) {
  require(std::all_of(cells.begin(), cells.end(), [&](auto c) { return c >= 0 && c < num_cells; }),
          "A cell to read is out of range.");
}

/// Cells that add to one group.
struct SumTask {
  std::int32_t group;
  bool alone;  ///< No other task of the window writes to the group.
  CellList cells;
  std::vector<std::int64_t> entries;
};

Pass::Work prepare_depths(const Arrays& tables, const Runner& /*runner*/) {
  return [&weights = tables.get<float>("weights")](const PassCells& cells) {
    require(length(weights) == cells.source.num_genes(), "Give one weight per gene.");
    const auto kernels = kernels::select<kernels::Mixture>(cells.runner.instruction_set());
    Arrays outputs;
    auto& depths = outputs.put("depths", std::vector<float>(cells.size()));
    cells.for_each([&](std::int64_t i, Row row, int) {
      depths[i] = kernels.weighted_sum(weights.data(), row.genes, row.values, row.size);
    });
    return outputs;
  };
}

}  // namespace

const Pass::Kind depths_pass{"depths", prepare_depths};

std::vector<float> CountSource::depths(const std::vector<float>& weights,
                                       const Execution& execution) const {
  GroupSums none;
  const Pass pass(depths_pass, {{"weights", weights}});
  return run(pass, sequence<std::int64_t>(num_cells()), {}, none, execution).take<float>("depths");
}

const Pass::Work& Pass::work(const Runner& runner) const {
  const std::lock_guard lock(preparing_);
  if (!work_) work_ = kind_.prepare(tables_, runner);
  return work_;
}

Arrays CountSource::run(const Pass& pass, const CellList& cells, const Arrays& inputs,
                        GroupSums& sums, const Execution& execution) const {
  Arrays outputs;
  std::int64_t begin = 0;
  do {
    const std::int64_t end = std::min(begin + cells_per_fetch, length(cells));
    Arrays own;
    for (const auto& input : inputs) {
      const auto slice = [&](const auto& all) -> Values {
        const std::int64_t width = length(all) / std::max<std::int64_t>(length(cells), 1);
        return std::vector(all.begin() + begin * width, all.begin() + end * width);
      };
      own[input.first] = std::visit(slice, input.second);
    }
    const SparseRows rows = fetch({cells.begin() + begin, cells.begin() + end}, execution);
    const auto block = sequence<std::int64_t>(end - begin);
    for (auto& output : SampleSource(rows).run(pass, block, own, sums, execution)) {
      const auto append = [&](auto& part) {
        if (begin == 0) outputs.put(output.first, std::decay_t<decltype(part)>());
        auto& all = std::get<std::decay_t<decltype(part)>>(outputs[output.first]);
        all.insert(all.end(), part.begin(), part.end());
      };
      std::visit(append, output.second);
    }
    begin = end;
  } while (begin < length(cells));
  return outputs;
}

Arrays LocalSource::run(const Pass& pass, const CellList& cells, const Arrays& inputs,
                        GroupSums& sums, const Execution& execution) const {
  check_cells(cells, num_cells());
  // Only a remote source needs the order, but a fault should show on any.
  if (!std::is_sorted(cells.begin(), cells.end())) throw std::logic_error("Cells must ascend.");
  const Runner runner(execution);
  return pass.work(runner)({*this, cells, inputs, sums, runner});
}

SparseRows LocalSource::fetch(const CellList& cells, const Execution& execution) const {
  SparseRows rows;
  fetch_into(rows, cells, Runner(execution));
  return rows;
}

void LocalSource::fetch_into(SparseRows& rows, const CellList& cells, const Runner& runner) const {
  check_cells(cells, num_cells());
  const std::int64_t count = length(cells);
  std::vector<Buffer> buffers(runner.num_threads());
  std::vector<std::int64_t> starts(count + 1);
  runner.for_ranges(count, 8 * cells_per_task, [&](auto begin, auto end, int thread) {
    for (auto i = begin; i < end; ++i) starts[i + 1] = size_bound(cells[i], buffers[thread]);
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  rows.num_genes = num_genes();
  rows.offsets.assign(count + 1, 0);
  runner.resize(rows.genes, starts.back());
  runner.resize(rows.values, starts.back());
  runner.for_ranges(count, cells_per_task, [&](auto begin, auto end, int thread) {
    read(cells, begin, end, buffers[thread], [&](std::int64_t i, Row row) {
      std::copy_n(row.genes, row.size, rows.genes.data() + starts[i]);
      std::copy_n(row.values, row.size, rows.values.data() + starts[i]);
      rows.offsets[i + 1] = row.size;
    });
  });
  // Close the gaps left by stored zeros and repeated entries.
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t size = rows.offsets[i + 1];
    if (rows.offsets[i] != starts[i]) {
      std::copy_n(rows.genes.data() + starts[i], size, rows.genes.data() + rows.offsets[i]);
      std::copy_n(rows.values.data() + starts[i], size, rows.values.data() + rows.offsets[i]);
    }
    rows.offsets[i + 1] += rows.offsets[i];
  }
  rows.genes.resize(rows.offsets.back());
  rows.values.resize(rows.offsets.back());
}

void PassCells::for_each(const std::function<void(std::int64_t, Row, int)>& body) const {
  std::vector<LocalSource::Buffer> buffers(runner.num_threads());
  runner.for_ranges(size(), cells_per_task, [&](auto begin, auto end, int thread) {
    source.read(cells, begin, end, buffers[thread],
                [&](std::int64_t i, Row row) { body(i, row, thread); });
  });
}

void PassCells::sum_by_group(
    const std::vector<std::int32_t>& groups, std::int64_t width,
    const std::function<void(std::int64_t, Row, double*, int)>& body) const {
  if (groups.empty()) return;
  const std::int64_t per_cell = length(groups) / size();
  const std::int64_t num_groups = std::max(*std::max_element(groups.begin(), groups.end()) + 1, 0);
  sums.resize(std::max(length(sums), num_groups));
  std::vector<LocalSource::Buffer> buffers(runner.num_threads());
  std::vector<std::mutex> locks(num_groups);
  for (std::int64_t i = 0; i < size();) {
    std::vector<SumTask> tasks;
    std::vector<std::int64_t> open_tasks(num_groups, -1);
    for (const auto limit = cells[i] + window_cells; i < size() && cells[i] < limit; ++i) {
      for (auto entry = i * per_cell; entry < (i + 1) * per_cell; ++entry) {
        if (groups[entry] < 0) continue;
        auto& open = open_tasks[groups[entry]];
        if (open < 0 || (runner.num_threads() > 1 && tasks[open].cells.size() == terms_per_task)) {
          if (open >= 0) tasks[open].alone = false;
          tasks.push_back({groups[entry], open < 0, {}, {}});
          open = length(tasks) - 1;
        }
        tasks[open].cells.push_back(cells[i]);
        tasks[open].entries.push_back(entry);
      }
    }
    runner.for_each(length(tasks), [&](std::int64_t index, int thread) {
      const SumTask& task = tasks[index];
      std::vector<double> part;
      std::vector<double>& target = task.alone ? sums[task.group] : part;
      target.resize(std::max(length(target), width));
      source.read(task.cells, 0, length(task.cells), buffers[thread], [&](std::int64_t j, Row row) {
        if (j % cells_per_task == 0) runner.poll();
        body(task.entries[j], row, target.data(), thread);
      });
      if (task.alone) return;
      const std::lock_guard lock(locks[task.group]);
      add_sums(sums[task.group], part);
    });
  }
}

void add_sums(std::vector<double>& total, const std::vector<double>& terms) {
  total.resize(std::max(total.size(), terms.size()));
  for (std::size_t i = 0; i < terms.size(); ++i) total[i] += terms[i];
}

}  // namespace neurocensus
