#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <iterator>
#include <vector>

namespace neurocensus {

/// At most `count` genes with the largest values above `least`, ascending.
[[nodiscard]] inline std::vector<std::int32_t> strongest(const std::vector<float>& values,
                                                         float least, std::ptrdiff_t count) {
  std::vector<float> above;
  std::copy_if(values.begin(), values.end(), std::back_inserter(above),
               [&](float value) { return value > least; });
  std::ptrdiff_t ties = 0;
  if (above.end() - above.begin() > count) {
    std::nth_element(above.begin(), above.begin() + count, above.end(), std::greater<>());
    least = above[count];
    ties = std::count(above.begin(), above.begin() + count, least);
  }
  std::vector<std::int32_t> genes;
  for (std::size_t g = 0; g < values.size(); ++g) {
    if (values[g] > least || (values[g] == least && ties-- > 0)) {
      genes.push_back(static_cast<std::int32_t>(g));
    }
  }
  return genes;
}

/// The chosen columns of a table with `num_genes` columns.
[[nodiscard]] inline std::vector<float> columns(const std::vector<float>& table,
                                                std::int64_t num_genes,
                                                const std::vector<std::int32_t>& genes) {
  std::vector<float> kept;
  for (std::size_t row = 0; row < table.size(); row += num_genes) {
    for (const std::int32_t g : genes) kept.push_back(table[row + g]);
  }
  return kept;
}

}  // namespace neurocensus
