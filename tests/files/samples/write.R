# Writes the .rds files beside it, from invented counts: Rscript write.R
# It needs SeuratObject (4 or 5, each of which writes its own files) or SingleCellExperiment.
library(Matrix)

counts <- outer(1:12, 1:30, function(gene, cell) (gene * cell) %% 7 %/% 2)
dimnames(counts) <- list(paste0("Tmem", 1:12), paste0("cell", 1:30))
sparse <- as(counts, "CsparseMatrix")
cells <- data.frame(
  donor = factor(rep(c("a", "b"), 15)), age = c(NA, 2:30), note = "Zoë", row.names = colnames(counts)
)

saveRDS(sparse, "dgCMatrix.rds")
saveRDS(as(sparse, "TsparseMatrix"), "dgTMatrix.rds", compress = "xz")
saveRDS(`storage.mode<-`(counts, "integer"), "matrix.rds", version = 2)
saveRDS(list(sparse, sparse), "list.rds")

if (require(SeuratObject)) {
  version <- packageVersion("SeuratObject")$major
  object <- CreateSeuratObject(sparse, meta.data = cells)
  object <- if (version >= 5) SetAssayData(object, layer = "data", new.data = log1p(sparse)) else
    SetAssayData(object, slot = "data", new.data = log1p(sparse))
  object[["SCT"]] <- CreateAssayObject(2 * sparse)
  DefaultAssay(object) <- "SCT"
  object@misc$step <- compiler::cmpfun(function(x) x + 1)
  saveRDS(object, paste0("seurat", version, ".rds"))
  if (version >= 5) {
    object[["RNA"]] <- split(object[["RNA"]], f = object$donor)
    saveRDS(object, "seurat5_split.rds")
  }
}

if (require(SingleCellExperiment)) {
  object <- SingleCellExperiment(list(logcounts = log1p(counts), counts = sparse), colData = cells)
  rowData(object)$Symbol <- rownames(object)
  rownames(object) <- sprintf("ENSMUSG%011d", 1:12)
  saveRDS(object, "experiment.rds")
}
