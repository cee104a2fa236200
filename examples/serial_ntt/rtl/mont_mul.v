// x * y / 2^W mod q, three cycles later. qneg is -1/q mod 2^W.
module mont_mul #(
    parameter W = 32
) (
    input              clock,
    input      [W-1:0] x, y, q, qneg,
    output     [W-1:0] z
);
  reg [2*W-1:0] product, held;
  reg [  W-1:0] factor;
  reg [  2*W:0] total;

  always @(posedge clock) begin
    product <= x * y;
    held    <= product;
    factor  <= product[W-1:0] * qneg;
    total   <= held + factor * q;
  end

  wire [W:0] high = total[2*W:W];
  assign z = high >= q ? high - q : high;
endmodule
