// One read port with a registered output, and one write port.
module ram #(
    parameter W = 32,
    parameter A = 6
) (
    input              clock, write,
    input      [A-1:0] write_address, read_address,
    input      [W-1:0] write_data,
    output reg [W-1:0] read_data
);
  reg [W-1:0] cells[0:(1<<A)-1];

  always @(posedge clock) begin
    if (write) cells[write_address] <= write_data;
    read_data <= cells[read_address];
  end
endmodule
