<?xml version="1.0" encoding="UTF-8"?>
<!-- Rewards, step limit and view: Romac and Béraud, 2019 (arXiv 1903.04311), section 4.2. -->
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About>
    <Summary>Cliff Walking: a path over lava. Step onto the diamond block.</Summary>
  </About>

  <ServerSection>
    <ServerInitialConditions>
      <Time>
        <StartTime>6000</StartTime>
        <AllowPassageOfTime>false</AllowPassageOfTime>
      </Time>
      <AllowSpawning>false</AllowSpawning>
    </ServerInitialConditions>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,220*1,5*3,2;3;,biome_1"/>
      <DrawingDecorator>
        <DrawCuboid x1="-2" y1="46" z1="-2" x2="7" y2="50" z2="18" type="air"/>
        <DrawCuboid x1="-2" y1="45" z1="-2" x2="7" y2="45" z2="18" type="lava"/>
        <DrawCuboid x1="1" y1="45" z1="1" x2="3" y2="45" z2="8" type="sandstone"/>
        <DrawCuboid x1="2" y1="45" z1="1" x2="2" y2="45" z2="8" type="cobblestone"/>
        <DrawBlock x="4" y="45" z="8" type="diamond_block"/>
        <DrawItem x="4" y="46" z="8" type="diamond"/>
      </DrawingDecorator>
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>

  <AgentSection mode="Survival">
    <Name>Agent</Name>
    <AgentStart>
      <Placement x="2.5" y="46" z="1.5" yaw="0" pitch="30"/>
    </AgentStart>
    <AgentHandlers>
      <VideoProducer>
        <Width>60</Width>
        <Height>60</Height>
      </VideoProducer>
      <DiscreteMovementCommands>
        <ModifierList type="allow-list">
          <command>move</command>
          <command>turn</command>
        </ModifierList>
      </DiscreteMovementCommands>
      <RewardForSendingCommand reward="-0.01"/>
      <RewardForMissionEnd>
        <Reward description="found_goal" reward="1"/>
        <Reward description="in_lava" reward="-1"/>
        <Reward description="out_of_commands" reward="-1"/>
      </RewardForMissionEnd>
      <AgentQuitFromTouchingBlockType>
        <Block type="diamond_block" description="found_goal"/>
        <Block type="lava" description="in_lava"/>
      </AgentQuitFromTouchingBlockType>
      <AgentQuitFromReachingCommandQuota total="70" description="out_of_commands"/>
    </AgentHandlers>
  </AgentSection>
</Mission>
