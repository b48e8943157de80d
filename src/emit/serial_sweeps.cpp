#include "emit/serial_sweeps.h"

#include "emit/c_syntax.h"
#include "emit/lane_loop.h"
#include "emit/sweep_order.h"

namespace fusewright {

void write_row_serially(CodeWriter& code, const KernelContext& context, const Sweeps& sweeps) {
  for (const Sweep& sweep : in_order_of_need(sweeps)) {
    std::vector<std::pair<Expr, std::string>> results;
    std::vector<Expr> combined;
    for (const Reduction& reduction : sweep.reductions) {
      std::vector<Expr> so_far;
      for (size_t each = 0; each < reduction.results.size(); ++each) {
        const Expr identity = reduction.monoid.identity[each];
        const std::string& name =
            results.emplace_back(reduction.results[each], code.fresh(reduction.monoid.name + "_so_far"))
                .second;
        code.line("{} {} = {};", c_type(reduction.results[each]), name, code.value(identity));
        code.bind(so_far.emplace_back(code.fresh_variable(identity->dtype)), name);
      }
      for (const Expr next : reduction.monoid.apply(so_far, reduction.operands)) combined.push_back(next);
    }
    if (!combined.empty() || !sweep.stores.empty()) {
      code.hoist(sweep.expressions(), {sweeps.column()});
      code.line("#pragma unroll 8");
      code.open(fmt::format("for (int step = 0; step < {}; ++step)", code.operand(sweeps.columns)));
      code.bind(sweeps.column(), "step");
      const std::vector<std::string> texts = code.named_values(combined);
      LaneLoop(code, context, 0).write({}, sweep.stores);
      for (size_t each = 0; each < texts.size(); ++each)
        code.line("{} = {};", results[each].second, texts[each]);
      code.close();
    }
    for (const auto& [result, name] : results) code.bind(result, name);
    LaneLoop(code, context, 0).write({}, sweep.stores_after);
  }
}

}  // namespace fusewright
