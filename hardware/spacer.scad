// Holds a pinhole or a mask over the bare sensor of a Raspberry Pi HQ camera. Lengths are in mm.
// Nobody has printed this yet. Print it in opaque black, flat side down.

gap = 3;             // as given to lensfr-mask
aperture = "pinhole"; // or "mask". One print serves both, since they differ by less than a shim.
foil = 0.05;         // the thickness of the pinhole's foil, which is taped under its carrier
tape = 0.08;         // the thickness of that tape, which hangs below the foil
// These five are examples, not published figures. Measure your own board.
glass_height = 1.9;  // from the board to the top of the sensor's cover glass
gasket = 0.5;        // the sticky one that stays on the board, pressed flat; 0 if you peel it off
optical_depth = 0.7; // from the top of that glass to the pixels, as air; a guess, which shims make good
clearance = 22;      // the square that the sensor and its neighbouring parts take up
mask_side = 25;      // the mask's plate, chrome side down, or the pinhole's carrier, foil side down

board = 38;
hole_spacing = 30;
screw = 2.7;         // clears M2.5
rim = 1.5;           // round the plate, to stop light getting in at its edge

assert(aperture == "pinhole" || aperture == "mask", "aperture must be pinhole or mask.");
// How far the middle of the aperture, and its lowest part, hang below the seat.
aperture_drop = aperture == "pinhole" ? foil / 2 : 0;
lowest_drop = aperture == "pinhole" ? foil + tape : 0;

// The spacer stands on the gasket.
seat = glass_height - gasket - optical_depth + gap + aperture_drop - 0.2;
assert(seat + gasket - lowest_drop > glass_height + 0.3, "The aperture would touch the sensor's glass. Widen the gap.");
assert(mask_side >= clearance + 2, "The mask is too small to rest on the spacer.");

module square_hole(side, from) translate([-side / 2, -side / 2, from]) cube([side, side, 20]);

difference() {
    translate([-board / 2, -board / 2, 0]) cube([board, board, seat + rim]);
    square_hole(clearance, -1);
    square_hole(mask_side + 0.3, seat);
    for (x = [-1, 1], y = [-1, 1])
        translate([x, y, 0] * hole_spacing / 2) cylinder(d = screw, h = 40, center = true, $fn = 32);
}
