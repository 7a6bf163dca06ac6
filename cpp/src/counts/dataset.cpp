#include "counts/dataset.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <string>

#include "runtime/random.hpp"

namespace neurocensus {
namespace {

/// For each gene, a batch's sums and factors.
constexpr double bytes_per_factor = 32;

std::vector<float> as_weights(const std::vector<std::uint8_t>& mask, std::int64_t size,
                              const std::string& what) {
  if (!mask.empty() && length(mask) != size) {
    throw std::invalid_argument("The " + what + " mask must have one entry per " + what + ".");
  }
  std::vector<float> weights(size, 1);
  for (std::size_t i = 0; i < mask.size(); ++i) weights[i] = mask[i] != 0 ? 1 : 0;
  if (std::count(weights.begin(), weights.end(), 1.0F) == 0) {
    throw std::invalid_argument("There are no " + what + "s to analyse.");
  }
  return weights;
}

Pass::Work prepare_genes(const Arrays& tables, const Runner& /*runner*/) {
  return [&slots = tables.get<std::int32_t>("slots")](const PassCells& cells) {
    constexpr std::int64_t step = 128;
    std::vector<SparseRows> parts(cells.size() / step + 1);
    std::vector<LocalSource::Buffer> buffers(cells.runner.num_threads());
    cells.runner.for_ranges(cells.size(), step, [&](auto begin, auto end, int thread) {
      cells.source.read(cells.cells, begin, end, buffers[thread], [&](std::int64_t, Row row) {
        append_row(row, slots, parts[begin / step]);
      });
    });
    Arrays outputs;
    auto& sizes = outputs.put<std::int32_t>("sizes", {});
    auto& genes = outputs.put<std::int32_t>("genes", {});
    auto& values = outputs.put<float>("values", {});
    std::size_t total = 0;
    for (const SparseRows& part : parts) total += part.genes.size();
    genes.reserve(total);
    values.reserve(total);
    for (SparseRows& part : parts) {
      for (std::int64_t i = 0; i < part.num_cells(); ++i) sizes.push_back(part.row(i).size);
      genes.insert(genes.end(), part.genes.begin(), part.genes.end());
      values.insert(values.end(), part.values.begin(), part.values.end());
      part = SparseRows();
    }
    return outputs;
  };
}

}  // namespace

const Pass::Kind genes_pass{"genes", prepare_genes};

std::vector<float> gene_weights(const CountSource& counts, const Design& design) {
  return as_weights(design.gene_mask, counts.num_genes(), "gene");
}

CellList chosen_cells(const CountSource& counts, const Design& design) {
  return with_counts(as_weights(design.cell_mask, counts.num_cells(), "cell"));
}

CellList with_counts(const std::vector<float>& depths) {
  CellList list;
  for (std::int64_t cell = 0; cell < length(depths); ++cell) {
    if (depths[cell] > 0) list.push_back(cell);
  }
  return list;
}

void Dataset::take_stock() {
  used = with_counts(cells.depths);
  require(!used.empty(), "Every cell is empty: there are no counts.");
  typical_depth = quantile(pick(cells.depths, used), 0.5);
}

Dataset open_dataset(const CountSource& counts, const Design& design,
                     std::vector<float> depth_weights, const Runner& runner) {
  const auto wanted = as_weights(design.cell_mask, counts.num_cells(), "cell");
  const std::int32_t num_batches =
      design.batches.empty() ? 0 : count_groups(design.batches, counts.num_cells(), "batch");
  require_memory(bytes_per_factor * num_batches * static_cast<double>(counts.num_genes()),
                 num_batches, "batches");
  Dataset data;
  data.counts = &counts;
  data.depth_weights = std::move(depth_weights);
  data.cells.depths = counts.depths(data.depth_weights, runner.nested());
  for (std::size_t cell = 0; cell < wanted.size(); ++cell) data.cells.depths[cell] *= wanted[cell];
  data.take_stock();
  if (num_batches > 1) {
    data.cells.batches = design.batches;
    data.batch_shares.resize(num_batches);
    for (const std::int64_t cell : data.used) {
      require(design.batches[cell] >= 0, "Every cell needs a batch.");
      data.batch_shares[design.batches[cell]] += 1 / static_cast<double>(data.used.size());
    }
  }
  return data;
}

std::int32_t count_groups(const std::vector<std::int32_t>& labels, std::int64_t num_cells,
                          const char* what) {
  if (static_cast<std::int64_t>(labels.size()) != num_cells) {
    throw std::invalid_argument(std::string("There must be one ") + what + " for each cell.");
  }
  std::int32_t count = 0;
  for (const std::int32_t label : labels) {
    if (label < -1 || label == std::numeric_limits<std::int32_t>::max()) {
      throw std::invalid_argument(std::string("A ") + what + " is out of range.");
    }
    count = std::max(count, label + 1);
  }
  return count;
}

CellList draw(const CellList& cells, std::int64_t count, std::uint64_t seed, std::uint64_t item) {
  Random random(seed, item);
  CellList drawn;
  auto left = static_cast<std::int64_t>(cells.size());
  for (const std::int64_t cell : cells) {
    if (random.below(left--) < count - static_cast<std::int64_t>(drawn.size())) {
      drawn.push_back(cell);
    }
  }
  return drawn;
}

CellList draw_groups(const std::vector<std::int32_t>& groups, std::int64_t count,
                     std::int64_t per_group, std::uint64_t seed) {
  CellList drawn = draw(sequence<std::int64_t>(length(groups)), count, seed, 0);
  std::vector<CellList> others(count_groups(groups, length(groups), "group"));
  std::vector<std::int64_t> lacking(others.size(), per_group);
  for (std::int64_t i = 0, next = 0; i < length(groups); ++i) {
    const bool taken = next < length(drawn) && drawn[next] == i;
    next += taken ? 1 : 0;
    if (groups[i] >= 0 && taken) --lacking[groups[i]];
    if (groups[i] >= 0 && !taken) others[groups[i]].push_back(i);
  }
  for (std::size_t k = 0; k < others.size(); ++k) {
    for (const std::int64_t i : draw(others[k], lacking[k], seed, k + 1)) drawn.push_back(i);
  }
  std::sort(drawn.begin(), drawn.end());
  return drawn;
}

std::vector<std::int32_t> gene_slots(const std::vector<std::int32_t>& genes,
                                     std::int64_t num_genes) {
  std::vector<std::int32_t> slots(num_genes, -1);
  for (std::int32_t i = 0; i < length(genes); ++i) {
    require(genes[i] >= 0 && genes[i] < num_genes && slots[genes[i]] < 0,
            "A gene index is out of range, or given twice.");
    slots[genes[i]] = i;
  }
  return slots;
}

void append_row(Row row, const std::vector<std::int32_t>& slots, SparseRows& rows) {
  std::int64_t end = rows.offsets.back();
  rows.genes.resize(end + row.size);
  rows.values.resize(end + row.size);
  for (std::int64_t i = 0; i < row.size; ++i) {
    const std::int32_t slot = rows.genes[end] = slots[row.genes[i]];
    rows.values[end] = row.values[i];
    end += slot >= 0 ? 1 : 0;
  }
  rows.genes.resize(end);
  rows.values.resize(end);
  rows.offsets.push_back(end);
}

SparseRows fetch_genes(const CountSource& counts, const CellList& cells,
                       const std::vector<std::int32_t>& genes, const Runner& runner) {
  if (genes == sequence(counts.num_genes())) return counts.fetch(cells, runner.nested());
  GroupSums none;
  const Pass pass(genes_pass, {{"slots", gene_slots(genes, counts.num_genes())}});
  Arrays found = counts.run(pass, cells, {}, none, runner.nested());
  SparseRows rows{
      length(genes), {0}, found.take<std::int32_t>("genes"), found.take<float>("values")};
  for (const auto size : found.get<std::int32_t>("sizes")) {
    rows.offsets.push_back(rows.offsets.back() + size);
  }
  return rows;
}

double counts_per_cell(const CountSource& counts, const CellList& cells,
                       const std::vector<std::int32_t>& genes, const Runner& runner) {
  const SparseRows some = fetch_genes(counts, draw(cells, 100, 0, 0), genes, runner);
  return static_cast<double>(some.values.size()) /
         std::max(static_cast<double>(some.num_cells()), 1.0);
}

void for_each_sample(const CountSource& counts, const std::vector<CellList>& lists,
                     const Runner& runner,
                     const std::function<void(std::int64_t, const SparseRows&)>& body) {
  // Largest first, so that no thread is left with a long task at the end.
  std::vector<std::int64_t> order(lists.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](auto i, auto j) { return lists[i].size() > lists[j].size(); });
  if (!counts.is_remote()) {
    const auto* local = dynamic_cast<const LocalSource*>(&counts);
    std::vector<SparseRows> rooms(runner.num_threads());
    const auto visit = [&](std::int64_t list, SparseRows& rows) {
      if (local != nullptr) {
        local->fetch_into(rows, lists[list], Runner(runner.nested()));
      } else {
        rows = counts.fetch(lists[list], runner.nested());
      }
      body(list, rows);
    };
    // A list that is more than one thread's share gets all the threads.
    std::int64_t left = 0;
    for (const CellList& list : lists) left += length(list);
    auto next = order.begin();
    for (; next != order.end() && 2 * length(lists[*next]) * runner.num_threads() > 3 * left;
         ++next) {
      left -= length(lists[*next]);
      visit(*next, rooms[0]);
    }
    return runner.for_each(order.end() - next,
                           [&](std::int64_t i, int thread) { visit(next[i], rooms[thread]); });
  }
  for (std::size_t first = 0; first < order.size();) {
    CellList cells;
    std::vector<CellList> rows;
    for (auto i = first; i < order.size() && length(cells) < wave_cells; ++i) {
      const CellList& list = lists[order[i]];
      CellList& row = rows.emplace_back(list.size());
      std::iota(row.begin(), row.end(), static_cast<std::int64_t>(cells.size()));
      cells.insert(cells.end(), list.begin(), list.end());
    }
    const SparseRows wave = counts.fetch(cells, runner.nested());
    for_each_sample(
        SampleSource(wave), rows, runner,
        [&](std::int64_t i, const SparseRows& sample) { body(order[first + i], sample); });
    first += rows.size();
  }
}

}  // namespace neurocensus
