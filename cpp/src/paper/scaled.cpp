#include "paper/scaled.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <string>

#include "counts/row_source.hpp"

namespace neurocensus::paper {
namespace {

/// By cell, by gene, and by gene and cluster.
constexpr double bytes_per_count = 24;
constexpr std::int64_t cells_per_fetch = 2048;

/// A stable radix sort: the bits of positive floats are in the order of their values.
void sort_by_value(Scaled::Entry* first, std::int64_t size, std::vector<Scaled::Entry>& spare) {
  if (size < 128) {
    return std::stable_sort(first, first + size, [](auto a, auto b) { return a.value < b.value; });
  }
  spare.resize(size);
  Scaled::Entry* from = first;
  Scaled::Entry* to = spare.data();
  for (unsigned shift = 0; shift < 32; shift += 8) {
    const auto digit = [shift](const Scaled::Entry& entry) {
      std::uint32_t bits = 0;
      std::memcpy(&bits, &entry.value, sizeof bits);
      return (bits >> shift) & 255U;
    };
    std::array<std::int64_t, 257> starts{};
    for (std::int64_t i = 0; i < size; ++i) ++starts[digit(from[i]) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (std::int64_t i = 0; i < size; ++i) to[starts[digit(from[i])]++] = from[i];
    std::swap(from, to);
  }
}

void check_memory(const Dataset& data, const CellList& cells, std::int64_t max_memory,
                  const Runner& runner) {
  if (max_memory == 0) return;
  const Sample some = data.counts->fetch(draw(cells, cells_per_fetch, 0, 0), runner.nested());
  const double bytes = bytes_per_count * static_cast<double>(some.values.size()) *
                       static_cast<double>(cells.size()) / static_cast<double>(some.num_cells());
  if (bytes > static_cast<double>(max_memory)) {
    throw std::invalid_argument("The paper preset holds all counts in memory, about " +
                                std::to_string(static_cast<std::int64_t>(bytes / 1e6) + 1) +
                                " MB here. Raise the memory limit, or use the standard preset.");
  }
}

}  // namespace

Scaled::Scaled(const Dataset& data, std::int64_t max_memory, const Runner& runner)
    : cells(data.used_cells()) {
  check_memory(data, cells, max_memory, runner);
  rows = data.counts->fetch(cells, runner.nested());
  std::vector<double> totals(cells.size());
  std::vector<std::int64_t> sizes(data.num_genes());
  for (std::int32_t cell = 0; cell < num_cells(); ++cell) {
    runner.poll();
    double total = 0;
    for (auto i = rows.offsets[cell]; i < rows.offsets[cell + 1]; ++i) {
      if (data.depth_weights[rows.genes[i]] == 0) continue;
      total += rows.values[i];
      ++sizes[rows.genes[i]];
    }
    totals[cell] = total;
  }
  mean_total = std::accumulate(totals.begin(), totals.end(), 0.0) / num_cells();
  std::vector<std::int32_t> slots(sizes.size(), -1);
  column_starts = {0};
  for (std::int32_t g = 0; g < data.num_genes(); ++g) {
    if (sizes[g] > 0) genes.push_back(g);
  }
  std::stable_sort(genes.begin(), genes.end(), [&](auto i, auto j) { return sizes[i] > sizes[j]; });
  for (std::int32_t slot = 0; slot < num_genes(); ++slot) {
    slots[genes[slot]] = slot;
    column_starts.push_back(column_starts.back() + sizes[genes[slot]]);
  }
  runner.resize(columns, column_starts.back());
  auto next = column_starts;
  std::int64_t read = 0;
  std::int64_t kept = 0;
  for (std::int32_t cell = 0; cell < num_cells(); ++cell) {
    runner.poll();
    for (; read < rows.offsets[cell + 1]; ++read) {
      const std::int32_t slot = slots[rows.genes[read]];
      if (slot < 0) continue;
      const double scaled = rows.values[read] / totals[cell] * mean_total;
      const auto value = static_cast<float>(std::max((scaled + 0x1p32) - 0x1p32, 0x1p-20));
      rows.genes[kept] = slot;
      rows.values[kept++] = value;
      columns[next[slot]++] = {value, cell};
    }
    rows.offsets[cell + 1] = kept;
  }
  rows.num_genes = num_genes();
  std::vector<std::vector<Entry>> spares(runner.num_threads());
  runner.for_ranges(num_genes(), 64, [&](std::int64_t begin, std::int64_t end, int thread) {
    for (auto g = begin; g < end; ++g) {
      sort_by_value(&columns[column_starts[g]], column_starts[g + 1] - column_starts[g],
                    spares[thread]);
    }
  });
}

void Scaled::add_cell(std::int32_t cell, double sign, double* sums) const {
  const Row row = row_of(rows, cell);
#pragma GCC unroll 8
  for (std::int64_t i = 0; i < row.size; ++i) sums[row.genes[i]] += sign * row.values[i];
}

std::vector<std::int32_t> largest(const std::vector<double>& gains, std::int32_t count,
                                  const kernels::Paper& kernels) {
  // Lay the gains out in rows. No column whose maximum is below `count` others needs a look.
  const auto size = static_cast<std::int64_t>(gains.size());
  const std::int64_t width = std::min(size, (std::int64_t{count} / 16 + 1) * 32);
  std::vector<double> maxima(gains.begin(), gains.begin() + width);
  for (std::int64_t i = width; i < size; i += width) {
    kernels.raise_to(&gains[i], std::min(width, size - i), maxima.data());
  }
  auto ranked = maxima;
  const auto least = ranked.begin() + std::min<std::ptrdiff_t>(count, width) - 1;
  std::nth_element(ranked.begin(), least, ranked.end(), std::greater<>());
  std::vector<std::int32_t> order;
  for (std::int64_t column = 0; column < width; ++column) {
    if (maxima[column] < *least) continue;
    for (auto i = column; i < size; i += width) {
      if (gains[i] >= *least) order.push_back(static_cast<std::int32_t>(i));
    }
  }
  if (static_cast<std::size_t>(count) < order.size()) {
    std::nth_element(order.begin(), order.begin() + count, order.end(), [&](auto i, auto j) {
      return gains[i] != gains[j] ? gains[i] > gains[j] : i < j;
    });
    order.resize(count);
  }
  std::sort(order.begin(), order.end());
  return order;
}

LogTerms::LogTerms(const std::vector<double>& sums, double cells, const kernels::Paper& kernels)
    : log_p(sums.size()) {
  std::vector<double> zero_terms(sums.size());
  kernels.log_terms(sums.data(), cells, static_cast<std::int64_t>(sums.size()), log_p.data(),
                    zero_terms.data());
  zero_term = std::accumulate(zero_terms.begin(), zero_terms.end(), 0.0);
}

}  // namespace neurocensus::paper
