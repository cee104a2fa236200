// The sum and the difference of two residues modulo q.
module add_sub #(
    parameter W = 32
) (
    input  [W-1:0] x, y, q,
    output [W-1:0] sum, difference
);
  wire [W:0] total = x + y;
  assign sum        = total >= q ? total - q : total;
  assign difference = x >= y ? x - y : x - y + q;
endmodule
