<!-- README.md has the commands. The three entries named ead are all that the dipoles need.
     For path integrals, raise nbeads. -->
<simulation verbosity="low">
  <total_steps>40</total_steps>
  <prng><seed>1</seed></prng>
  <output prefix="water">
    <properties filename="out" stride="100">[step, time{picosecond}, temperature{kelvin}, potential]</properties>
    <checkpoint stride="2000"/>
    <trajectory filename="ead" stride="4" extra_type="ead">extras_component_raw(1)</trajectory>
  </output>
  <!-- pbc="true": LAMMPS gives wrong forces, and no error, if it starts from a molecule three cells away. -->
  <ffsocket name="lammps" mode="unix" pbc="true">
    <address>water</address>
  </ffsocket>
  <ffsocket name="ead" mode="unix" pbc="false">
    <address>ead_water</address>
    <latency>5e-4</latency>
    <exit_on_disconnect>true</exit_on_disconnect>
  </ffsocket>
  <system>
    <initialize nbeads="1">
      <file mode="xyz">water.xyz</file>
      <velocities mode="thermal" units="kelvin">300</velocities>
    </initialize>
    <forces>
      <force forcefield="lammps"/>
      <force forcefield="ead" weight="0"/>
    </forces>
    <ensemble>
      <temperature units="kelvin">300</temperature>
    </ensemble>
    <motion mode="dynamics">
      <dynamics mode="nvt">
        <timestep units="femtosecond">0.5</timestep>
        <!-- Thermostatted RPMD, with a weak global thermostat on the centroid. -->
        <thermostat mode="pile_g">
          <tau units="picosecond">10</tau>
          <pile_lambda>0.5</pile_lambda>
        </thermostat>
      </dynamics>
    </motion>
  </system>
</simulation>
