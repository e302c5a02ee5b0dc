//===- Explanation.h - A plan, for people -----------------------*- C++ -*-===//
//
// The facts are JSON, whose keys docs/explain.md lists. The terminal's text,
// the page, the remarks and the Graphviz graph are all made from them.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_EXPLAIN_EXPLANATION_H
#define VTC_EXPLAIN_EXPLANATION_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/JSON.h"

namespace vtc {

/// The keys `graph` and `maps`, for a function that is planned but not yet
/// committed. If `values` is given, it gets the tensor behind each node.
mlir::FailureOr<llvm::json::Object>
describePlan(mlir::func::FuncOp function,
             llvm::SmallVectorImpl<mlir::Value> *values = nullptr);

/// Adds `copies` to the report of a function whose buffers are packed, and
/// `after` and `live_bytes` to each of its kernels.
void describeKernels(mlir::func::FuncOp function, llvm::json::Object &report);

/// The copies that remain and the groups, most costly first.
std::string renderText(const llvm::json::Object &facts);
/// One HTML page that needs no other file.
std::string renderPage(const llvm::json::Object &facts);

} // namespace vtc

#endif // VTC_EXPLAIN_EXPLANATION_H
